"""From X-ray images to tables: apertures, detection, sensitivity and matching."""
