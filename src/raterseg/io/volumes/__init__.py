"""Volume files, and putting a mask on its image's grid."""
