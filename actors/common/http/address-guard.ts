import ipaddr from 'ipaddr.js';
import { formatMessage } from '../../../protocol/catalog/index.ts';
import { resolveHost } from './dns.ts';

/** The private addresses that a request may connect to. */
export interface AddressPolicy {
  /** Origins that the operator configured, which are allowed at any address. */
  origins: Pick<ReadonlySet<string>, 'has'>;
  /** The allowed private address ranges, in CIDR notation. */
  ranges: string[];
}

export class PrivateAddressError extends Error {
  override readonly name = 'PrivateAddressError';

  constructor(address: string) {
    super(formatMessage('fetch.privateAddress', { address }));
  }
}

/** Whether `address` is on the public internet, or in one of the `allowed` ranges. */
export function isAllowedAddress(address: string, allowed: string[]): boolean {
  const parsed = unwrapIpv4Address(ipaddr.process(address));
  if (parsed.range() === 'unicast') return true;
  return allowed.some((range) => {
    const [network, bits] = ipaddr.parseCIDR(range);
    return network.kind() === parsed.kind() && parsed.match(network, bits);
  });
}

/** NAT64 and the old IPv4-compatible form carry an IPv4 address in their last four bytes. */
function unwrapIpv4Address(address: ipaddr.IPv4 | ipaddr.IPv6): ipaddr.IPv4 | ipaddr.IPv6 {
  if (address.kind() === 'ipv4' || address.range() === 'loopback') return address;
  const embedsIpv4 = address.range() === 'rfc6052' || address.match(ipaddr.parseCIDR('::/96'));
  return embedsIpv4 ? ipaddr.fromByteArray(address.toByteArray().slice(12)) : address;
}

/**
 * The proxy chooses the address, so every address of the host must be allowed beforehand. A host name that does not
 * resolve locally is allowed if `origins` contains it, with either scheme and with or without `www.`.
 */
export async function checkProxiedOrigin(origin: string, { origins, ranges }: AddressPolicy): Promise<void> {
  if (origins.has(origin)) return;
  const { host, hostname } = new URL(origin);
  const found = await resolveHost(hostname).catch((error: unknown) => {
    const variants = ['http://', 'https://', 'http://www.', 'https://www.'].map(
      (start) => start + host.replace(/^www\./, ''),
    );
    if (variants.some((variant) => origins.has(variant))) return [];
    throw error;
  });
  const blocked = found.find(({ address }) => !isAllowedAddress(address, ranges));
  if (blocked) throw new PrivateAddressError(blocked.address);
}
