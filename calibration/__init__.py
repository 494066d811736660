"""Pure geometry: frames of a board in, camera poses and the table's axis out."""
