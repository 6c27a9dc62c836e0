"""Files that hold several structures: DICOM-SEG, RTSTRUCT, Slicer's .seg.nrrd, and volumes with channels."""
