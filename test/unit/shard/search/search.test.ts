import * as fc from 'fast-check';
import { beforeAll, describe, expect, test } from 'vitest';
import { computeFingerprint } from '../../../../actors/common/document/fingerprint.ts';
import { createClauseEvaluator } from '../../../../actors/common/matching/clause-evaluator.ts';
import { compileQuery } from '../../../../actors/common/matching/query-compiler.ts';
import { parseQuery } from '../../../../protocol/query/parser.ts';
import { createRandomPage, createSeededRandom, queryArbitrary, WORDS } from '../../../support/generators/corpus.ts';
import { analyser, createIndexEngine } from '../../../support/index-engine.ts';

const getPageNames = ({ hits }) => hits.map(({ url }) => url.split('/').at(-1));
const createPage = (name, text, { title, host = 'a.example', ...fields } = {}) => ({
  url: `http://${host}/${name}`,
  title,
  text,
  fields,
});

describe('on a few pages', () => {
  const PAGES = [
    createPage('joined', '검색엔진은 회의 결과를 찾는다'),
    createPage('spaced', '검색 엔진'.normalize('NFD')),
    createPage('apart', '엔진을 검색한다. 도로가 넓다'),
    createPage('parts', 'The 74LS288 runs OS/2 and index.exe, ground-controlled by m_data_s in C++'),
    createPage('plain', 'To be or not to be in C, that is the question of running databases'),
    createPage('kanji', '全文検索エンジン'),
    createPage('docs/report', 'quarterly figures', {
      title: 'Annual Reports',
      host: 'b.example',
      aside: 'imprint',
      description: 'summary',
      type: 'pdf',
      language: 'de',
      date: Date.parse('2026-01-01T12:00Z'),
      links: [['https://c.example/x?y=1', '', true]],
      inbound: { pages: 1, domains: 1, anchors: ['zebra'] },
    }),
    createPage('%EA%B9%8C%EC%B9%98', 'annual data', { type: 'html', date: Date.parse('2025-12-31T12:00Z') }),
  ];
  const MAGPIE = '%EA%B9%8C%EC%B9%98';
  let engine;
  beforeAll(async () => {
    engine = await createIndexEngine(PAGES, 2);
  });

  test.each([
    ['검색엔진', 'joined spaced'],
    ['검색엔진은', 'joined spaced'],
    ['검색 엔진', 'apart joined spaced'],
    ['회의 결과', 'joined'],
    ['회 | 결 | 색엔', ''],
    ['도로 -검색엔진', 'apart'],
    ['검색엔*', 'joined'],
    ['74ls288 OS/2 index.exe m_data_s ground-controlled', 'parts'],
    ['exe controlled "ground controlled" 74L* index.e*', 'parts'],
    ['C++', 'parts'],
    ['C', 'plain'],
    ['C#', ''],
    ['"to be or not to be"', 'plain'],
    ['“ＴＯ　ＢＥ”', 'plain'],
    ['run', 'parts plain'],
    ['runn*', 'plain'],
    ['database*', 'plain'],
    ['data* -databases', `${MAGPIE} parts`],
    ['検索', 'kanji'],
    ['索検', ''],
    ['title:report', 'report'],
    ['title:"annual reports" title:repo*', 'report'],
    ['annual -title:annual', MAGPIE],
    ['url:docs/report', 'report'],
    ['url:까치', MAGPIE],
    ['link:c.example/x?y=1', 'report'],
    ['link:http://c.example/x?y=1', ''],
    ['lang:ko', 'apart joined spaced'],
    ['lang:de-AT type:PDF', 'report'],
    ['after:2026-01-01', 'report'],
    ['before:2026', MAGPIE],
    ['imprint summary', 'report'],
    ['"reports quarterly" | "figures summary"', ''],
    ['zebra | docs | example', ''],
    ['annual -zebra -docs', `${MAGPIE} report`],
  ])('%s matches [%s], in the index and in the clause evaluator', async (query, expected) => {
    expect(
      getPageNames(await engine.search(query))
        .sort()
        .join(' '),
    ).toBe(expected);
    const clause = compileQuery(parseQuery(query), analyser);
    const hits = PAGES.filter(({ url, title = '', text, fields }) =>
      createClauseEvaluator(url, { title, text, links: [], ...fields }, analyser)(clause),
    );
    expect(getPageNames({ hits }).sort().join(' ')).toBe(expected);
  });

  test.each(['after:2026-02-30', 'before:soon', 'type:docx', 'lang:korean', 'title:...', 'a* '.repeat(33)])(
    '%s is a syntax error',
    (query) => expect(engine.search(query)).rejects.toMatchObject({ code: 'syntax' }),
  );

  test('a hit has its metadata, and boilerplate text affects neither score nor snippet', async () => {
    expect((await engine.search('imprint')).hits).toMatchObject([
      { score: 0, snippet: 'quarterly figures', date: '2026-01-01T12:00:00.000Z', language: 'de', type: 'pdf' },
    ]);
  });

  test('a filter narrows plain text, and changes no score', async () => {
    const all = await engine.rank('annual figures');
    expect((await engine.rank('annual figures', { filter: '-site:b.example' })).hits).toEqual(all.hits.slice(1));
  });

  test.each([
    ['da', ['data', 'databases']],
    ['Question DA', ['Question databases']],
    ['unheard qua', ['unheard quarterly']],
    ['검ㅅ', ['검색', '검색엔진']],
    ['검새', ['검색', '검색엔진']],
    ['돌', ['도로']],
    ['site:da', []],
    ['data ', []],
  ])('%s is completed', async (query, expected) => expect(await engine.complete(query)).toEqual(expected));

  test.each([
    ['qaurterly AND figrues site:b.example', 'quarterly AND figures site:b.example'],
    ['wuestion -anual', 'question -anual'],
    ['검섹엔진을', '검색엔진을'],
    ['결가', '결과'],
    ['quarterly databases', undefined],
    ['xylophone', undefined],
  ])('for %s it suggests %s', async (query, expected) =>
    expect((await engine.search(query)).didYouMean).toBe(expected),
  );

  test("a page's text is read by offset, and a removed page gives neither text nor suggestions", async () => {
    const engine = await createIndexEngine([createPage('one', 'ab😀 secretive'), createPage('two', 'other')]);
    const readPage = (offset, length) => engine.searcher.readPage('http://A.example/one#top', offset, length);
    expect(await readPage(0, 3)).toMatchObject({ text: 'ab', nextOffset: 2, length: 14 });
    expect(await readPage(2, 100)).toMatchObject({ text: '😀 secretive' });
    await engine.apply([createPage('one')]);
    await expect(readPage(0, 3)).rejects.toMatchObject({ code: 'not_found' });
    expect(await engine.complete('sec')).toEqual([]);
    expect((await engine.search('secertive')).didYouMean).toBeUndefined();
  });
});

test.each([
  ['its title', createPage('best', 'a magpie b c nest', { title: 'Magpie' })],
  ['a heading', createPage('best', 'a magpie b c nest', { headings: ['a', 'magpie'] })],
  ['its description', createPage('best', 'a magpie b c nest', { description: 'magpie' })],
  ['its URL', createPage('magpie/best', 'a magpie b c nest')],
  ['an anchor', createPage('best', 'a magpie b c nest', { inbound: { pages: 0, domains: 0, anchors: ['magpie'] } })],
  ['more links', createPage('best', 'a magpie b c nest', { inbound: { pages: 1, domains: 0, anchors: [] } })],
  ['adjacent words', createPage('best', 'a b c magpie nest')],
])('a page ranks higher for %s', async (_, best) => {
  const { hits } = await (await createIndexEngine([createPage('other', 'a magpie b c nest'), best])).search(
    'magpie nest',
  );
  expect(hits[0].url).toBe(best.url);
  expect(hits[0].score).toBeGreaterThan(hits[1].score);
});

test("a page in the query's language comes before its translation", async () => {
  const pages = ['de', 'en', 'fr'].map((language) => createPage(language, 'mod_ssl', { language }));
  const { hits } = await (await createIndexEngine(pages)).search('mod_ssl');
  expect(hits[0].language).toBe('en');
  expect(hits[0].score).toBeGreaterThan(hits[1].score);
});

test('relevance feedback and "similar" find pages that share terms with the top hits', async () => {
  const topic = 'corvid plumage twigs';
  const engine = await createIndexEngine([
    ...[1, 2, 3].map((number) => createPage(`top${number}`, `magpie builds domed nest ${topic}`)),
    createPage('related', `nest ${topic} and some more words`),
    ...Array.from({ length: 12 }, (_, number) => createPage(`other${number}`, `nest x${number}`)),
  ]);
  expect(getPageNames(await engine.search('magpie | builds | domed | nest'))).not.toContain('related');
  expect(getPageNames(await engine.rank('magpie builds domed nest'))[3]).toBe('related');
  const similar = await engine.searcher.findSimilar('http://a.example/top1', 3);
  expect(getPageNames(similar).sort()).toEqual(['related', 'top2', 'top3']);
});

test('near-duplicates are collapsed, but each is found by its site filter', async () => {
  const text = Array.from({ length: 2000 }, (_, number) => `w${number}`).join(' ');
  const createDuplicate = (host, body) => createPage('copy', body, { host, fingerprint: computeFingerprint('', body) });
  const engine = await createIndexEngine(
    [createDuplicate('a.example', text), createDuplicate('b.example', `${text} mirror`)],
    2,
  );
  expect(await engine.search('w7')).toMatchObject({ total: 1, hits: { length: 1 } });
  expect(await engine.search('w7', { duplicates: true })).toMatchObject({ total: 2, hits: { length: 2 } });
  expect((await engine.search('w7 site:b.example')).hits).toMatchObject([{ url: 'http://b.example/copy' }]);
});

describe('on pages with links, languages and duplicates', () => {
  const random = createSeededRandom(11);
  const pages = Array.from({ length: 1500 }, (_, number) => createRandomPage(random, number, true));
  for (let number = 0; number < pages.length; number++) {
    const { title, text } = pages[number % 5 === 0 ? number % 50 : number];
    Object.assign(pages[number], { title, text });
    pages[number].fields.fingerprint = computeFingerprint(title, `${text}.`);
  }
  const sentence = fc.shuffledSubarray(WORDS, { minLength: 1, maxLength: 7 }).map((words) => words.join(' '));
  const anyQuery = fc.oneof(
    queryArbitrary.map(({ text }) => ['search', text]),
    sentence.map((text) => ['rank', text]),
  );
  const options = fc.record({ perSite: fc.constantFrom(undefined, undefined, 3, 60), duplicates: fc.boolean() });
  const engines = [];
  beforeAll(async () => {
    for (const shards of [1, 2, 5]) engines.push(await createIndexEngine(pages, shards));
  });

  test('1, 2 and 5 shards give the same ranking at every offset', async () => {
    const property = fc.property(anyQuery, options, fc.nat(120), async ([method, text], queryOptions, offset) => {
      const { hits } = await engines[0][method](text, { ...queryOptions, limit: 130 });
      for (const engine of engines) {
        expect((await engine[method](text, { ...queryOptions, offset })).hits).toEqual(hits.slice(offset, offset + 10));
      }
    });
    await fc.assert(property, { seed: 12, numRuns: 80 });
  });

  test('totals and site counts equal a naive scan', async () => {
    const property = fc.property(queryArbitrary, async ({ text, isMatch }) => {
      const matches = pages.filter(isMatch);
      const countDistinct = (subset) => new Set(subset.map(({ title, text }) => `${title}\n${text}`)).size;
      const reply = await engines[1].search(text, { sites: 10 });
      expect(reply.total).toBe(countDistinct(matches));
      for (const { site, count } of reply.sites) {
        expect(count).toBe(countDistinct(matches.filter(({ url }) => new URL(url).host === site)));
      }
      const withDuplicates = await engines[1].search(text, { sites: 10, duplicates: true });
      expect(withDuplicates.sites.reduce((sum, { count }) => sum + count, 0)).toBe(matches.length);
      const capped = await engines[1].search(text, { perSite: 1, duplicates: true });
      expect(capped.hits.map(({ url }) => new URL(url).host).sort()).toEqual(
        reply.sites.map(({ site }) => site).sort(),
      );
    });
    await fc.assert(property, { seed: 13, numRuns: 50 });
  });

  test('the parts of an explanation add up to the score', async () => {
    const { hits } = await engines[1].rank(WORDS.slice(0, 5).join(' '), { explain: true });
    for (const { score, scoreParts } of hits) {
      expect(scoreParts.reduce((sum, part) => sum + part.score, 0)).toBeCloseTo(score, 9);
    }
    const kinds = new Set(hits.flatMap(({ scoreParts }) => scoreParts.map(({ part }) => part.split(' ')[0])));
    expect(kinds).toEqual(new Set(['word', 'pair', 'feedback']));
  });
});
