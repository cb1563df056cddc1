"""From depth images to a map, and from the map to the next place to look."""
