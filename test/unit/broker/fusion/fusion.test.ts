import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { fuseRuns } from '../../../../actors/broker/fusion/score-fusion.ts';
import { createBatches } from '../../../../actors/broker/verification/dispatcher.ts';
import { createMetasearch, getHitUrls } from '../../../support/metasearch.ts';
import { createHits, createNumberedUrls, serveEngine } from '../../../support/servers/engines.ts';

const createRun = (name, scores, weight = 1) => ({
  name,
  weight,
  hits: Object.entries(scores).map(([key, score], index) => ({ key, rank: index + 1, score })),
});
const getFusedScores = (runs, method = 'combsum') =>
  Object.fromEntries(fuseRuns(runs, method).map(({ key, score }) => [key, Number(score.toFixed(4))]));

async function serveEngines(lists, fusion = {}) {
  const engines = await Promise.all(
    Object.entries(lists).map(async ([name, list]) => {
      const engine = await serveEngine(name, (query) => createHits(typeof list === 'function' ? list(query) : list));
      return [name, engine];
    }),
  );
  const search = createMetasearch(
    engines.map(([, { settings }]) => settings),
    { deadline: '50s', ...fusion },
  );
  return { search, ...Object.fromEntries(engines) };
}

test('each method computes the scores of its formula', () => {
  const runs = [createRun('one', { a: 900, b: 500, c: 100 }), createRun('two', { b: 0.3, d: 0.2, a: 0.1 }, 2)];
  expect(getFusedScores(runs)).toEqual({ b: 2.5, a: 1, d: 1, c: 0 });
  expect(getFusedScores(runs, 'combmnz')).toEqual({ b: 5, a: 2, d: 1, c: 0 });
  expect(getFusedScores(runs, 'rrf').b).toBeCloseTo(1 / 62 + 2 / 61, 4);
});

test('equal scores normalise to 1, and ranks replace missing scores', () => {
  expect(getFusedScores([createRun('one', { a: 7, b: 7 })])).toEqual({ a: 1, b: 1 });
  expect(getFusedScores([createRun('one', { a: undefined, b: undefined, c: undefined })])).toEqual({
    a: 1,
    b: 0.4583,
    c: 0,
  });
});

test('variants of one URL merge into one hit, which keeps a URL that an engine returned', async () => {
  const { search } = await serveEngines({
    searxng: ['http://www.a.example/x/?utm_source=s#top', 'https://a.example/x?id=2'],
    kakao: ['https://b.example/', 'https://a.example/x?fbclid=1'],
  });
  const reply = await search('magpie');
  expect(reply.total).toBe(3);
  expect(reply.hits[0]).toMatchObject({
    url: 'https://a.example/x?fbclid=1',
    sources: [
      { engine: 'searxng', rank: 1 },
      { engine: 'kakao', rank: 2 },
    ],
    explanation: 'searxng 1 + kakao 0',
  });
});

test('an engine with scores and one with ranks share the first hits', async () => {
  const { search } = await serveEngines({
    searxng: createNumberedUrls('a.example', 50),
    mojeek: createNumberedUrls('b.example', 50),
  });
  const rankOnlyUrls = getHitUrls(await search('magpie')).filter((url) => url.includes('a.example'));
  expect([4, 5, 6]).toContain(rankOnlyUrls.length);
});

test('exclusions and site: are enforced, but a word missing from a snippet drops no hit', async () => {
  const { search } = await serveEngines({
    kakao: [
      { url: 'https://a.example/1', snippet: 'A Crow too' },
      'https://b.example/2',
      'https://www.a.example/3',
      'https://a.example/4',
    ],
    naver: [{ url: 'https://a.example/4', title: 'crow' }],
  });
  const reply = await search('magpie -crow site:a.example');
  expect(getHitUrls(reply)).toEqual(['https://www.a.example/3']);
  expect(reply.dropped.map(({ reason }) => reason)).toEqual([
    'It has the excluded "crow".',
    'It is outside site:a.example.',
    'It has the excluded "crow".',
  ]);
});

test('a filter applies to external hits in any match mode', async () => {
  const { search, searxng } = await serveEngines({
    searxng: ['https://a.example/1.pdf', 'https://a.example/2.html', 'https://b.example/3.pdf'],
  });
  for (const match of ['all', 'any']) {
    expect(getHitUrls(await search('magpie', { match, filter: 'site:a.example type:pdf' }))).toEqual([
      'https://a.example/1.pdf',
    ]);
  }
  expect(searxng.requests[0].query).toBe('magpie site:a.example');
});

test('branches are requested separately and merged, each under its own exclusions', async () => {
  const createCrowHit = (url) => ({ url, snippet: 'crow' });
  const { search, kakao } = await serveEngines({
    kakao: (query) =>
      query === 'magpie'
        ? ['https://a.example/1', createCrowHit('https://a.example/2'), createCrowHit('https://a.example/3')]
        : [createCrowHit('https://a.example/3'), 'https://a.example/4'],
  });
  expect(getHitUrls(await search('magpie -crow | jay')).sort()).toEqual(
    [1, 3, 4].map((page) => `https://a.example/${page}`),
  );
  expect(kakao.requests.map(({ query }) => query).sort()).toEqual(['jay', 'magpie']);
});

test('the operator blocks and boosts domains', async () => {
  const urls = ['https://spam.a.example/', 'https://b.example/', 'https://www.c.example/', 'https://d.example/'];
  const { search } = await serveEngines({ searxng: urls }, { block: ['A.example'], boost: { 'c.example': 5 } });
  const reply = await search('magpie');
  expect(getHitUrls(reply)).toEqual([urls[2], urls[1], urls[3]]);
  expect(reply.hits[0].explanation).toContain('× 5 boost');
  expect(reply.dropped).toEqual([{ url: urls[0], reason: 'The operator blocks a.example.' }]);
});

test('pages of any size, from any broker, concatenate to the full ranking', async () => {
  const lists = {};
  const served = await serveEngines(
    Object.fromEntries(['searxng', 'mojeek', 'mwmbl'].map((name) => [name, () => lists[name]])),
  );
  const settings = [served.searxng, served.mojeek, served.mwmbl].map((engine) => engine.settings);
  const list = fc.shuffledSubarray(createNumberedUrls('a.example', 45));
  await fc.assert(
    fc.property(list, list, list, fc.integer({ min: 4, max: 25 }), async (searxng, mojeek, mwmbl, limit) => {
      Object.assign(lists, { searxng, mojeek, mwmbl });
      const createBroker = () => createMetasearch(settings, { deadline: '50s' });
      const fullReply = await createBroker()('magpie', { limit: 1000 });
      expect(getHitUrls(fullReply).sort()).toEqual([...new Set([...searxng, ...mojeek, ...mwmbl])].sort());
      const [sameBroker, sameBrokerUrls, newBrokerUrls] = [createBroker(), [], []];
      for (let offset = 0; offset < fullReply.total; offset += limit) {
        sameBrokerUrls.push(...getHitUrls(await sameBroker('magpie', { offset, limit })));
        newBrokerUrls.push(...getHitUrls(await createBroker()('magpie', { offset, limit })));
      }
      expect(sameBrokerUrls).toEqual(getHitUrls(fullReply));
      expect(newBrokerUrls).toEqual(getHitUrls(fullReply));
    }),
    { seed: 6, numRuns: 12 },
  );
});

test('page 2 continues page 1 although a failed engine has recovered', async () => {
  const { search, kakao } = await serveEngines({
    searxng: createNumberedUrls('a.example', 20),
    kakao: createNumberedUrls('b.example', 20),
  });
  kakao.override = (response) => response.writeHead(400).end();
  const first = await search('magpie');
  kakao.override = undefined;
  expect([...getHitUrls(first), ...getHitUrls(await search('magpie', { offset: 10 }))]).toEqual(
    createNumberedUrls('a.example', 20),
  );
  expect((await search('magpie')).partial).toBe(false);
});

test.each(['searchId', 'offset'])(
  'paging by %s continues its own list when another caller searches the same',
  async (mode) => {
    const { search, kakao } = await serveEngines({
      searxng: createNumberedUrls('a.example', 30),
      kakao: createNumberedUrls('b.example', 30),
    });
    kakao.override = (response) => response.writeHead(400).end();
    const first = await search('magpie');
    const cursor = mode === 'searchId' ? { searchId: first.searchId } : {};
    const second = await search('magpie', { ...cursor, offset: 10 });
    kakao.override = undefined;
    expect((await search('magpie')).partial).toBe(false);
    if (mode === 'searchId') await search('magpie', { offset: 10 });
    const third = await search('magpie', { ...cursor, offset: 20 });
    expect([first, second, third].flatMap(getHitUrls)).toEqual(createNumberedUrls('a.example', 30));
  },
);

test('a searchId does not lead to a search of other collections', async () => {
  const { search, kakao } = await serveEngines({ kakao: createNumberedUrls('a.example', 20) });
  kakao.override = (response) => response.writeHead(400).end();
  const { searchId } = await search('magpie', { collections: ['private'] });
  kakao.override = undefined;
  expect((await search('magpie', { searchId, collections: ['private'] })).partial).toBe(true);
  expect((await search('magpie', { searchId, collections: ['default'] })).partial).toBe(false);
});

test('replies are cached unless the request has `fresh`', async () => {
  const { search, kakao } = await serveEngines({ kakao: createNumberedUrls('a.example', 3) });
  await Promise.all([search('magpie'), search('magpie')]);
  await search('magpie');
  expect(kakao.requests).toHaveLength(1);
  await search('magpie', { fresh: true });
  expect(kakao.requests).toHaveLength(2);
});

test('each host is in one batch, for one verifier', () => {
  const pages = Array.from({ length: 1000 }, (_, index) => ({ url: `https://h${index % 200}.example/${index}` }));
  const batches = createBatches(pages, ['one', 'two']);
  expect(batches.flatMap((batch) => batch.pages)).toHaveLength(1000);
  expect(Math.max(...batches.map((batch) => batch.pages.length))).toBe(50);
  expect(batches.flatMap((batch) => [...new Set(batch.pages.map(({ url }) => new URL(url).host))])).toHaveLength(200);
  expect(new Set(batches.map(({ verifier }) => verifier)).size).toBe(2);
});
