import { expect, it } from 'vitest';
import { fetchIfModified, MAX_CONDITIONAL_CHECKS } from '../../../../actors/alerts/watches/conditional-fetch.ts';

const URL = 'https://example.org/';
const HEADERS = {
  etag: '"1"',
  'last-modified': 'Mon, 02 Mar 2026 10:00:00 GMT',
  date: 'Tue, 03 Mar 2026 10:00:00 GMT',
};

/** Checks a page `checkCount` times. Returns each request, and whether each check returned a body. */
async function runChecks(checkCount, respond) {
  const log = { requests: [], bodies: [] };
  let known;
  for (let check = 0; check < checkCount; check++) {
    const { response, validators } = await fetchIfModified(async (method, headers) => {
      const request = headers['if-none-match'] ? 'conditional' : method;
      log.requests.push(request);
      return { url: URL, status: 200, headers: HEADERS, ...respond(request, check) };
    }, known);
    log.bodies.push(response?.status === 200);
    known = validators;
  }
  return log;
}

const respondConditionally = (request) => (request === 'conditional' ? { status: 304 } : {});

it('sends an unconditional GET after MAX_CONDITIONAL_CHECKS conditional ones', async () => {
  const { requests } = await runChecks(MAX_CONDITIONAL_CHECKS + 2, respondConditionally);
  expect(requests).toEqual(['GET', ...Array(MAX_CONDITIONAL_CHECKS).fill('conditional'), 'GET']);
});

it('falls back to HEAD when conditions are ignored, and fetches when HEAD shows a change', async () => {
  const log = await runChecks(4, (_, check) => (check === 3 ? { headers: { ...HEADERS, etag: '"2"' } } : {}));
  expect(log).toEqual({ requests: ['GET', 'conditional', 'HEAD', 'HEAD', 'GET'], bodies: [true, true, false, true] });
});

it('confirms with GET where HEAD fails', async () => {
  const { requests, bodies } = await runChecks(3, (request) => (request === 'HEAD' ? { status: 405 } : {}));
  expect([requests.slice(2), bodies[2]]).toEqual([['HEAD', 'GET'], true]);
});

it('does not trust validators from the second in which the page was read', async () => {
  const { requests } = await runChecks(2, () => ({ headers: { ...HEADERS, date: HEADERS['last-modified'] } }));
  expect(requests).toEqual(['GET', 'GET']);
});

it('does not trust a 304 from a new redirect target', async () => {
  const { bodies } = await runChecks(2, (request, check) => ({
    ...respondConditionally(request),
    url: `${URL}${check}`,
  }));
  expect(bodies).toEqual([true, true]);
});
