"""Word search that hits and misses where PostgreSQL's English search does."""
