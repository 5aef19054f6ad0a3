"""Training and scoring on KITTI Masks and 3DIdent."""
