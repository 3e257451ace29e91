"""Network access to services: URLs, proxies, certificates and HTTP requests."""
