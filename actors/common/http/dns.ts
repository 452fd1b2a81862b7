import type { LookupAddress } from 'node:dns';
import { lookup } from 'node:dns/promises';
import { isIP } from 'node:net';
import { LRUCache } from 'lru-cache';
import { Semaphore } from '../async/concurrency.ts';

/** getaddrinfo does not report the record's TTL. */
const ANSWER_TTL_MS = 300_000;
const FAILURE_TTL_MS = 1000;

const answerCache = new LRUCache<string, Promise<LookupAddress[]>>({ max: 20_000, ttl: ANSWER_TTL_MS });
/** Lookups share the libuv thread pool with RocksDB and zlib, so slow ones may occupy only half of it. */
const lookupSemaphore = new Semaphore(Math.max(2, Number(process.env.UV_THREADPOOL_SIZE ?? 4) >> 1));

/** A URL's host name without the brackets of an IPv6 address. */
export function stripIpv6Brackets(hostname: string): string {
  return hostname.startsWith('[') ? hostname.slice(1, -1) : hostname;
}

/** A host's addresses, from a cache that the whole process shares. */
export function resolveHost(hostname: string): Promise<LookupAddress[]> {
  const host = stripIpv6Brackets(hostname);
  const family = isIP(host);
  if (family !== 0) return Promise.resolve([{ address: host, family }]);
  const cached = answerCache.get(host);
  if (cached) return cached;
  const answer = lookupSemaphore.run(() => lookup(host, { all: true }));
  answerCache.set(host, answer);
  answer.catch(() => {
    answerCache.delete(host);
    answerCache.set(host, answer, { ttl: FAILURE_TTL_MS });
  });
  return answer;
}
