// Preloaded into a cluster's processes. Resolves every name under .example to loopback, so no DNS query is sent.
const dns = require('node:dns/promises');

const { lookup } = dns;
dns.lookup = (host, options) => lookup(host.endsWith('.example') ? '127.0.13.200' : host, options);
require('node:module').syncBuiltinESMExports();
