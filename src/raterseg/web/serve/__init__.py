"""A model behind the protocol of MONAI Label, for 3D Slicer and other clients."""
