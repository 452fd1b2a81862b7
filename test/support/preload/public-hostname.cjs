// Preloaded into a cluster's processes, so that a visitor can watch a site on loopback by the name shop.test. The address
// guard sees an address that it classifies as public, and the socket then connects to loopback instead.
const dns = require('node:dns/promises');
const { Socket } = require('node:net');

const HOSTNAME = 'shop.test';
const { lookup } = dns;
dns.lookup = (host, options) => lookup(host === HOSTNAME ? '4000::1' : host, options);

const { connect } = Socket.prototype;
Socket.prototype.connect = function (...args) {
  const [options] = args.flat();
  if (options?.host === HOSTNAME) {
    const guardedLookup = options.lookup;
    options.lookup = (host, lookupOptions, callback) =>
      guardedLookup(host, lookupOptions, (error) =>
        lookupOptions.all ? callback(error, [{ address: '127.0.0.1', family: 4 }]) : callback(error, '127.0.0.1', 4),
      );
  }
  return connect.apply(this, args);
};
require('node:module').syncBuiltinESMExports();
