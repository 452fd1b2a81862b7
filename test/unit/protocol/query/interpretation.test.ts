import * as fc from 'fast-check';
import { beforeAll, describe, expect, test } from 'vitest';
import { QueryMatcher } from '../../../../actors/common/matching/query-matcher.ts';
import { parseQuery } from '../../../../protocol/query/parser.ts';
import { createRandomPage, createSeededRandom, HOSTS, WORDS } from '../../../support/generators/corpus.ts';
import { analyser, createIndexEngine } from '../../../support/index-engine.ts';
import { createMetasearch, getHitUrls } from '../../../support/metasearch.ts';
import { createHits, serveEngine } from '../../../support/servers/engines.ts';

const getNames = ({ hits }) =>
  hits
    .map(({ url }) => url.split('/').at(-1))
    .sort()
    .join(' ');
const createPage = (name, text, { host = 'a.example', ...fields } = {}) => ({
  url: `http://${host}/${name}`,
  text,
  fields,
});

describe('interpretation in the match mode auto', () => {
  const PAGES = Object.entries({
    fox: 'The red fox and the lazy dog slept in the barn at night',
    wolf: 'The red fox and the lazy dog met a wolf in the barn at night',
    dog: 'A lazy dog ignores a fox that is red',
    venv: 'Run python -m venv or grep -r',
    sql: 'CREATE TABLE IF NOT EXISTS t, where a IS NOT NULL',
    table: 'Create a table if you like',
    monitor: 'A 27 inch monitor',
    course: '수강신청 안내',
    error: 'ERROR: column "age" of relation "users" does not exist',
    graphs: 'sparse algorithms',
  }).map(([name, text]) => createPage(name, text));
  let engine;
  beforeAll(async () => {
    engine = await createIndexEngine(PAGES, 2);
  });

  test.each([
    ['"red fox" "lazy dog" barn night -wolf -badger', 'fox', false],
    ['"red fox" -wolf?', 'fox', false],
    ['"The red fox and the lazy dog slept in the barn"', 'fox', false],
    ['"The red fox and the lazy dog slept in the stable"', '', false],
    ['where did the "red fox" go with some other animals last winter -wolf', 'fox', true],
    ['which animals sleep near a fox -wolf site:a.example?', 'dog fox', true],
    ['"red fox" and not wolf?', 'fox', false],
    ['who knows about the "met a wolf" or "ignores a fox" story and its origin', 'dog wolf', true],
    ['is there a wolf or a badger and not a monitor?', 'monitor wolf', true],
    ['red fox -(wolf or ignores)?', 'fox', true],
    ['wolf & barn or monitor?', 'monitor wolf', false],
    ['wolf & monitor?', '', false],
    ['red fox lazy dog barn night wolf met | inch monitor', 'monitor wolf', false],
    ['wolf and monitor', '', false],
    ['sparse graph structures and algorithms', 'graphs', true],
    ['wolf (monitor)', 'monitor wolf', true],
    ['wolf monitor -barn', 'monitor', true],
    ['python -m venv', 'venv', false],
    ['grep -r', 'venv', false],
    ['CREATE TABLE IF NOT EXISTS', 'sql', true],
    ['IS NOT NULL', 'sql', true],
    ['fox NOT WOLF', 'dog fox', false],
    ['table NOT null', 'table', false],
    ['column "birthday" of relation "users" does not exist', 'error', true],
    ['column "birthday" does not exist -relation -table', '', true],
  ])('%s finds [%s]; relaxed: %s', async (query, expected, relaxed) => {
    const reply = await engine.answer(query);
    expect([getNames(reply), reply.relaxed, reply.syntaxError]).toEqual([expected, relaxed, undefined]);
  });

  test.each([
    ['NOT NULL', 'sql', 0],
    ['27" monitor', 'monitor', 2],
    ['1) 수강신청', 'course', 1],
  ])('%s is searched as text, with syntaxError', async (query, best, position) => {
    const reply = await engine.answer(query);
    expect(reply).toMatchObject({ relaxed: true, syntaxError: { position, message: expect.any(String) } });
    expect(reply.hits[0].url).toBe(`http://a.example/${best}`);
    await expect(engine.answer(query, { match: 'all' })).rejects.toMatchObject({ code: 'syntax', position });
  });

  test.each(['', '(', '-wolf', 'fox &', '(fox | dog', '"red fox -wolf', 'fox) site:a.example?'])(
    '%j stays a syntax error',
    (query) => expect(engine.answer(query)).rejects.toMatchObject({ code: 'syntax' }),
  );

  test('all stays strictly Boolean', async () => {
    for (const query of ['python -m venv', 'where IS NOT NULL']) {
      expect(await engine.answer(query, { match: 'all' })).toMatchObject({ total: 0, relaxed: false });
    }
  });

  test('a phrase of an unreadable collection does not change how NOT is parsed', async () => {
    const pages = [createPage('secret', 'IS NOT NULL', { collection: 'private' }), createPage('open', 'it is')];
    const reply = await (await createIndexEngine(pages, 1, undefined, ['default'])).answer('IS NOT NULL');
    expect([getNames(reply), reply.relaxed]).toEqual(['open', false]);
  });
});

test('auto never breaks an exclusion or a filter, and lacks a phrase only if it says relaxed', async () => {
  const random = createSeededRandom(21);
  const pages = Array.from({ length: 150 }, (_, number) => createRandomPage(random, number));
  const engine = await createIndexEngine(pages, 2);
  const hasText = (text) => (page) => [page.title, page.text].some((field) => ` ${field} `.includes(` ${text} `));
  const isOnHost = (host) => (page) => `.${new URL(page.url).host}`.endsWith(`.${host}`);
  const word = fc.constantFrom(...WORDS, ...WORDS.slice(0, 4), 'zzzx');
  const phrase = fc.array(word, { minLength: 2, maxLength: 3 }).map((words) => words.join(' '));
  const host = fc.constantFrom(...HOSTS);
  const operand = fc.oneof(
    phrase.map((text) => ({ text: `"${text}"`, hasPhrase: hasText(text) })),
    phrase.map((text) => ({ text: `-"${text}"`, isExcluded: hasText(text) })),
    fc
      .tuple(fc.constantFrom('-', '!', 'NOT '), word)
      .map(([not, text]) => ({ text: not + text, isExcluded: hasText(text) })),
    host.map((name) => ({ text: `-site:${name}`, isExcluded: isOnHost(name) })),
    host.map((name) => ({ text: `site:${name}`, isExcluded: (page) => !isOnHost(name)(page) })),
  );
  const bareWord = word.map((text) => ({ text }));
  const parts = fc
    .tuple(fc.array(operand, { minLength: 1, maxLength: 3 }), fc.array(bareWord, { minLength: 1, maxLength: 10 }))
    .map((lists) => lists.flat())
    .chain((all) => fc.shuffledSubarray(all, { minLength: all.length }));
  const seen = new Set();
  const property = fc.property(parts, fc.constantFrom('', '?', ' ?'), async (chosen, ending) => {
    const { hits, relaxed } = await engine.answer(chosen.map(({ text }) => text).join(' ') + ending, { limit: 150 });
    for (const hit of hits) {
      const page = pages.find(({ url }) => url === hit.url);
      expect(chosen.filter(({ isExcluded }) => isExcluded?.(page))).toEqual([]);
      const lacking = chosen.filter(({ hasPhrase }) => hasPhrase?.(page) === false);
      // Only a phrase that no page has is ever relaxed.
      expect(lacking.filter(({ hasPhrase }) => !relaxed || pages.some(hasPhrase))).toEqual([]);
      seen.add(`${relaxed} ${lacking.length > 0}`);
    }
  });
  await fc.assert(property, { seed: 22, numRuns: 200 });
  expect([...seen].sort()).toEqual(['false false', 'true false', 'true true']);
});

describe('with external engines', () => {
  const HITS = createHits([
    { url: 'https://a.example/fox', snippet: 'a red fox' },
    { url: 'https://a.example/wolf', snippet: 'a red fox and a wolf' },
    { url: 'https://b.example/fox', snippet: 'a red fox' },
  ]);

  test.each([
    ['searxng', 'why is the "red fox" red -wolf?', 'why is the red "red fox" -wolf site:a.example'],
    ['searxng', 'why is it red -wolf?', 'why is it red -wolf site:a.example'],
    ['kachi', 'why "red fox" -wolf?', '(((why | "red fox") & ("red fox" & !wolf)) & site:a.example)'],
  ])('%s is sent the operators and the filter of %s', async (type, query, expected) => {
    const engine = await serveEngine(type, () => HITS);
    const reply = await createMetasearch([engine.settings], { deadline: '50s' })(query, { filter: 'site:a.example' });
    expect(engine.requests[0].query).toBe(expected);
    expect(getHitUrls(reply)).toEqual(['https://a.example/fox']);
  });

  test('hits without a date are excluded from a date range, and counted', async () => {
    const engine = await serveEngine('searxng', () => HITS);
    const reply = await createMetasearch([engine.settings], { deadline: '50s' })('fox -wolf', { filter: 'after:2020' });
    expect(reply).toMatchObject({ hits: [], undated: [{ engine: 'searxng', count: 2 }] });
  });
});

describe('no phrase matches across blocks', () => {
  const PAGES = [
    createPage('blocks', 'The car was red.\nFox News said so.', { type: 'html' }),
    createPage('later', 'It was red.\nFox News saw a red fox\nthere.', { type: 'html' }),
    createPage('menu', 'Nothing', { type: 'html', aside: 'Red\nFox' }),
    createPage('paragraphs', 'The car was red.\r\n\r\nFox News said so.'),
    createPage('wrapped', 'There was a red\nfox in the barn.', { type: 'text' }),
    createPage('pdf', 'There was a red\nfox in the barn.', { type: 'pdf' }),
  ];

  test.each([
    ['"red fox"', 'later pdf wrapped'],
    ['fox -"red fox"', 'blocks menu paragraphs'],
    ['"fox news said"', 'blocks paragraphs'],
    ['"fox there"', ''],
  ])('%s finds [%s], in the index and in verification', async (query, expected) => {
    expect(getNames(await (await createIndexEngine(PAGES)).search(query))).toBe(expected);
    const matcher = new QueryMatcher({ tree: parseQuery(query) }, analyser);
    const hits = PAGES.filter(
      ({ url, text, fields }) => 'summary' in matcher.matchDocument(url, { title: '', text, links: [], ...fields }),
    );
    expect(getNames({ hits })).toBe(expected);
  });

  test('a snippet shows the phrase from deep in a page of many blocks', async () => {
    const filler = 'one two three\n'.repeat(200);
    const text = `It was red.\nFox News\n${filler}a red fox ran\n${filler}`;
    const engine = await createIndexEngine([createPage('long', text, { type: 'html' })]);
    expect((await engine.search('"red fox"')).hits[0].snippet).toContain('a red fox ran');
    const matcher = new QueryMatcher({ tree: parseQuery('"red fox"') }, analyser);
    expect(
      matcher.matchDocument('http://a.example/', { title: '', text, links: [], type: 'html' }).summary.snippet,
    ).toContain('a red fox ran');
  });
});

describe('filters of the results page', () => {
  test('times give the last 24 hours and no future date, and undated pages are counted', async () => {
    const now = Date.parse('2027-01-08T10:00Z');
    const ages = { hour: 1, day: 24, older: 24.01, oldest: 34, soon: -0.01, future: -100 };
    const dated = Object.entries(ages).map(([name, hours]) =>
      createPage(name, 'news', { date: now - hours * 3_600_000 }),
    );
    const engine = await createIndexEngine([...dated, createPage('undated', 'news'), createPage('other', 'sports')], 2);
    const reply = await engine.answer('news', {
      filter: 'after:2027-01-07T19:00+09:00 before:2027-01-08T10:00:00.000Z',
    });
    expect([getNames(reply), reply.undated]).toEqual(['day hour', [{ engine: 'local', count: 1 }]]);
    expect((await engine.answer('news -after:2020')).undated).toBeUndefined();
    await expect(engine.answer('after:2027-01-07T25:00Z')).rejects.toMatchObject({ code: 'syntax' });
  });

  test('the count of each site is the total of site:=HOST', async () => {
    const counts = { 'blog.shop.test': 7, 'shop.test': 3, 'shop.test:8080': 2 };
    const pages = Object.entries(counts).flatMap(([host, length]) =>
      Array.from({ length }, (_, index) => createPage(`p${index}`, 'shoes', { host })),
    );
    const copies = ['shop.test', 'shop.test', 'blog.shop.test'].map((host, index) =>
      createPage(`copy${index}`, 'shoes', { host, fingerprint: [1, 1] }),
    );
    const engine = await createIndexEngine([...pages, ...copies], 2);
    const { sites } = await engine.answer('shoes', { sites: 10 });
    expect(sites.map(({ count }) => count)).toEqual([8, 4, 2]);
    for (const { site, count } of sites) {
      expect(await engine.answer('shoes', { filter: `site:=${site}` })).toMatchObject({
        total: count,
        hits: { length: count },
      });
    }
  });
});
