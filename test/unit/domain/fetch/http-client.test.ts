import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { expect, test } from 'vitest';
import { Fetcher, NotSentError } from '../../../../actors/common/http/fetcher.ts';
import { HostRateLimiter } from '../../../../actors/domain/fetch/host-rate-limiter.ts';
import { PoliteHttpClient } from '../../../../actors/domain/fetch/http-client.ts';
import { siteSettings } from '../../../../protocol/settings/crawl.ts';
import { serveSite } from '../../../support/servers/site.ts';

test("a single fetch requests robots.txt through the site's proxy too", async () => {
  const [proxy, site] = await Promise.all([serveSite({ '*': '' }), serveSite({})]);
  const fetcher = new Fetcher();
  const httpClient = new PoliteHttpClient(fetcher, new HostRateLimiter(AbortSignal.timeout(10_000), () => 1));
  const settings = siteSettings.parse({ proxy: proxy.origin, delay: 0 });
  const fetchContext = { settings, crawls: [], trustedOrigin: site.origin, waitUntilPermitted: async () => {} };
  await httpClient.fetchPolitely(fetchContext, { url: `${site.origin}/a` });
  await fetcher.close();
  expect([proxy.paths(), site.requests]).toEqual([[`${site.origin}/robots.txt`, `${site.origin}/a`], []]);
});

test('a request whose lease expires while it connects is not sent, and does not count against the host', async () => {
  const site = await serveSite({ '*': '' });
  let isHeld = true;
  const fetcher = new Fetcher({}, () => isHeld);
  const rateLimiter = new HostRateLimiter(AbortSignal.timeout(10_000), () => 1);
  const settings = siteSettings.parse({ delay: 0 });
  const fetchContext = { settings, crawls: [], trustedOrigin: site.origin, waitUntilPermitted: async () => {} };
  const send = (path) =>
    new PoliteHttpClient(fetcher, rateLimiter).send(fetchContext, { url: `${site.origin}${path}` });
  const expireLease = () => {
    isHeld = false;
  };
  subscribe('undici:client:connected', expireLease);
  for (let count = 0; count < 3; count++) await expect(send('/late')).rejects.toThrow(NotSentError);
  unsubscribe('undici:client:connected', expireLease);
  expect(rateLimiter.getDelayMs(new URL(site.origin).hostname)).toBeLessThanOrEqual(0);
  isHeld = true;
  await send('/renewed');
  await fetcher.close();
  expect(site.paths()).toEqual(['/renewed']);
});
