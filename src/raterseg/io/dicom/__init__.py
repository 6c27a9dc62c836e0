"""DICOM images: headers, codecs and series."""
