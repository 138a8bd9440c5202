"""Models that run inside this process: downloading, converting and serving them."""
