import { expect, test } from 'vitest';
import { RateLimiter } from '../../../../actors/gateway/http/rate-limiter.ts';

test('a token bucket is exhausted, refills over time, and is separate for each client key', () => {
  const rateLimiter = new RateLimiter({ requests: 0, verifications: 7, subscriptions: 1 });
  const consumeTokens = (clientKey, now, cost = 1) => rateLimiter.consumeTokens('verifications', clientKey, cost, now);
  expect(Array.from({ length: 8 }, () => consumeTokens('a', 0))).toEqual([0, 0, 0, 0, 0, 0, 0, 9]);
  expect([consumeTokens('b', 0), consumeTokens('a', 9000), consumeTokens('a', 9000)]).toEqual([0, 0, 9]);
  expect([consumeTokens('c', 0, 100), consumeTokens('c', 0)]).toEqual([0, 9]);
  expect(rateLimiter.consumeTokens('requests', 'a', 1e6)).toBe(0);
});
