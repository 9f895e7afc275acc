"""Questions and passages: reading, fetching, splitting and chunking them."""
