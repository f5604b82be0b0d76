"""From scans to what the models read: region voxels, connectivity and graphs."""
