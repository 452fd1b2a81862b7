import { readFileSync } from 'node:fs';
import { isIP, type LookupFunction } from 'node:net';
import { createSecureContext, rootCertificates, type SecureContext } from 'node:tls';
import { Agent, buildConnector, type Dispatcher, EnvHttpProxyAgent, Pool, ProxyAgent } from 'undici';
import { getErrorMessage } from '../../../protocol/errors.ts';
import { type AddressPolicy, checkProxiedOrigin, isAllowedAddress, PrivateAddressError } from './address-guard.ts';
import { resolveHost, stripIpv6Brackets } from './dns.ts';

const CONNECT_TIMEOUT_MS = 10_000;
/** A host gets one request at a time, so HTTP/2 would gain nothing. */
const HTTP_1 = { allowH2: false };
const PEM_HEADER = '-----BEGIN CERTIFICATE-----';
const PROXY_VARIABLES = ['http_proxy', 'HTTP_PROXY', 'https_proxy', 'HTTPS_PROXY'];
const LOOPBACK_ORIGIN = /^https?:\/\/(?:(?:.+\.)?localhost\.?|127(?:\.\d+){3}|\[::1\])(?::\d+)?$/;

/** Proxy, TLS and User-Agent options. The crawl settings satisfy this type. */
export interface RouteOptions {
  contact?: string;
  /** Overrides HTTP_PROXY, HTTPS_PROXY and NO_PROXY. */
  proxy?: string;
  /** PEM text, or the path of a PEM file. */
  ca?: string;
}

/**
 * One undici agent per proxy, CA and set of allowed ranges, so that no request reuses a connection that its address
 * policy forbids.
 */
export class AgentPool {
  readonly #agents = new Map<string, Dispatcher>();
  readonly #proxyVariables = PROXY_VARIABLES.filter((name) => process.env[name]);

  /** The agent for a request to `origin`. If a proxy may carry the request, the address guard is applied here. */
  async getAgent(origin: string, addressPolicy: AddressPolicy, { proxy, ca }: RouteOptions): Promise<Dispatcher> {
    // A loopback URL means this machine, and would reach the proxy's own machine instead.
    const usesVariables = !proxy && this.#proxyVariables.length > 0 && !LOOPBACK_ORIGIN.test(origin);
    if (proxy || usesVariables) await checkProxiedOrigin(origin, addressPolicy);
    const isTrustedOrigin = addressPolicy.origins.has(origin);
    const { ranges } = addressPolicy;
    // In the key, 'named' selects the agent for trusted origins, which may connect to any address.
    return this.#agents.getOrInsertComputed(
      `${proxy ?? (isTrustedOrigin ? 'named' : ranges)} ${usesVariables} ${ca}`,
      () => {
        const tls = { ...HTTP_1, secureContext: ca === undefined ? undefined : createTlsContext(ca) };
        const connect = createGuardedConnector((address) => isTrustedOrigin || isAllowedAddress(address, ranges), tls);
        if (!proxy && !usesVariables) return new Agent({ ...HTTP_1, connect });
        const factory = createPoolFactory(connect);
        const options = { ...HTTP_1, proxyTunnel: false, requestTls: tls, proxyTls: tls, factory };
        if (proxy) return new ProxyAgent({ ...options, uri: proxy });
        this.#proxyVariables.forEach(validateProxyVariable);
        // `connect` serves the hosts that NO_PROXY names.
        return new EnvHttpProxyAgent({ ...options, connect });
      },
    );
  }

  async destroy(): Promise<void> {
    await Promise.all([...this.#agents.values()].map((agent) => agent.destroy()));
  }
}

/** The message leaves the value out, since it may hold a password. */
function validateProxyVariable(name: string): void {
  if (URL.parse(process.env[name] ?? '')?.host) return;
  throw new Error(`${name} must be a URL such as http://proxy.example:3128`);
}

/**
 * Every connector but `directConnector` connects to a proxy. Its socket errors lose their `code`, since ECONNREFUSED
 * and ENOTFOUND would mark the requested URL as dead.
 */
function createPoolFactory(directConnector: buildConnector.connector): (origin: string | URL, options: object) => Pool {
  return (origin, options) => {
    const { connect } = options as { connect: buildConnector.connector };
    if (connect === directConnector) return new Pool(origin, options);
    const connectToProxy: buildConnector.connector = (target, callback) =>
      connect(target, (...result) => {
        const cause: NodeJS.ErrnoException | null = result[0];
        if (cause?.code !== 'ECONNREFUSED' && cause?.code !== 'ENOTFOUND') return callback(...result);
        callback(new Error(`Cannot connect to the proxy: ${getErrorMessage(cause)}`, { cause }), null);
      });
    return new Pool(origin, { ...options, connect: connectToProxy });
  };
}

/**
 * Connects only to addresses that `isPermitted` accepts. It checks the address that the socket connects to, which
 * prevents DNS rebinding.
 */
function createGuardedConnector(
  isPermitted: (address: string) => boolean,
  tls: buildConnector.BuildOptions,
): buildConnector.connector {
  const guardedLookup: LookupFunction = (hostname, options, callback) => {
    resolveHost(hostname).then(
      (found) => {
        const addresses = found.filter(({ address }) => isPermitted(address));
        if (addresses.length === 0) return callback(new PrivateAddressError(found[0].address), []);
        return options.all ? callback(null, addresses) : callback(null, addresses[0].address, addresses[0].family);
      },
      (error) => callback(error, []),
    );
  };
  const connect = buildConnector({ ...tls, lookup: guardedLookup, timeout: CONNECT_TIMEOUT_MS });
  return (options, callback) => {
    // Node does not call `lookup` for an IP literal.
    const host = stripIpv6Brackets(options.hostname);
    if (isIP(host) && !isPermitted(host)) queueMicrotask(() => callback(new PrivateAddressError(host), null));
    else connect(options, callback);
  };
}

/** Trusts `ca`, which is PEM text or a file path, in addition to the public root certificates. */
function createTlsContext(ca: string): SecureContext {
  const pem = ca.includes(PEM_HEADER) ? ca : readFileSync(ca, 'utf8');
  if (!pem.includes(PEM_HEADER)) throw new Error(`The setting ca names ${ca}, which contains no PEM certificate`);
  return createSecureContext({ ca: [...rootCertificates, pem] });
}
