"""What the server adds to the demo page, and the page that describes its routes."""
