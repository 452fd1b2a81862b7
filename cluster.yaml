# Kachi's settings. Every key is optional; docs/settings.md lists them all.

# With no URL and no domain, crawl Kachi's own manual, so that there is something to search.
manual: true

# http:
#   listen: "127.0.0.1:7700"
# crawl:
#   delay: 1s
# domains:
#   - seed: https://example.org/
#     maxPages: 500
