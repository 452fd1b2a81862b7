import * as fc from 'fast-check';
import { beforeAll, expect, test } from 'vitest';
import { computeFingerprint } from '../../../../actors/common/document/fingerprint.ts';
import { createRandomPage, createSeededRandom, queryArbitrary, WORDS } from '../../../support/generators/corpus.ts';
import { createIndexEngine } from '../../../support/index-engine.ts';

const COLLECTIONS = ['default', 'payroll', 'legal', '인사'];
const SCOPES = [['default'], ['default', 'legal'], ['인사'], []];
const PAGE_COUNT = 300;
/** Each occurs in one collection only, and all are within one edit of each other. */
const MARKER_WORDS = ['markera', 'markerb', 'markerc', 'markerd'];

/** For each scope: an index of all pages that is read through it, and an index of only its pages. */
let enginePairs;
/** The title and text of each page, by URL. */
let contents;

beforeAll(async () => {
  const random = createSeededRandom(15);
  const pages = Array.from({ length: PAGE_COUNT }, (_, number) => {
    const collectionIndex = Math.floor(random() * COLLECTIONS.length);
    const page = createRandomPage(random, number);
    const text = number % 10 === 0 ? `${page.text} ${MARKER_WORDS[collectionIndex]}` : page.text;
    return { ...page, text, collection: COLLECTIONS[collectionIndex] };
  });
  // A private page must not hide its public duplicate.
  const duplicates = pages
    .filter(({ text }) => text.length > 40)
    .slice(0, 30)
    .map((page, index) => ({ ...page, url: `${page.url}/copy`, collection: COLLECTIONS[index % COLLECTIONS.length] }));
  const toChange = ({ collection, ...page }) => ({
    ...page,
    fields: {
      collection: collection === 'default' ? undefined : collection,
      fingerprint: computeFingerprint(page.title, page.text),
    },
  });
  const moved = pages.slice(0, 40).map((page) => ({ ...page, collection: 'payroll' }));
  const finalPages = [...moved, ...pages.slice(moved.length), ...duplicates];
  contents = new Map(finalPages.map(({ url, title, text }) => [url, `${title}\n${text}`]));
  enginePairs = [];
  for (const scope of SCOPES) {
    const scoped = await createIndexEngine(pages.map(toChange), 2, undefined, scope);
    await scoped.apply(duplicates.map(toChange));
    await scoped.indexes[0].merge(0, 2);
    await scoped.apply(moved.map(toChange));
    const isolated = await createIndexEngine(
      finalPages.filter(({ collection }) => scope.includes(collection)).map(toChange),
      2,
    );
    enginePairs.push({ scope, scoped, isolated });
  }
});

const listUrls = ({ hits }) => hits.map(({ url }) => url).sort();

test("a caller's hits, totals and site counts are those of an index of only their collections", async () => {
  let hitCount = 0;
  const plainText = fc.array(fc.constantFrom(...WORDS, ...MARKER_WORDS), { minLength: 1, maxLength: 6 });
  const request = fc.oneof(
    queryArbitrary.map(({ text }) => ['search', text]),
    plainText.map((words) => ['rank', words.join(' ')]),
    fc.constantFrom(...COLLECTIONS).map((name) => ['search', `${WORDS[0]} -collection:${name}`]),
  );
  const property = fc.property(request, fc.boolean(), async ([method, text], duplicates) => {
    for (const { scope, scoped, isolated } of enginePairs) {
      const options = { limit: 1000, count: true, sites: 10, duplicates };
      const [actual, expected] = [await scoped[method](text, options), await isolated[method](text, options)];
      // Scores choose which of two duplicates is shown, so a page is compared by its content then.
      const normalize = (reply) =>
        listUrls(reply)
          .map((url) => (duplicates ? url : contents.get(url)))
          .sort();
      expect(normalize(actual)).toEqual(normalize(expected));
      expect([actual.total, actual.sites, actual.didYouMean]).toEqual([
        expected.total,
        expected.sites,
        expected.didYouMean,
      ]);
      expect(actual.hits.filter(({ collection }) => !scope.includes(collection))).toEqual([]);
      hitCount += actual.hits.length;
    }
  });
  await fc.assert(property, { seed: 15, numRuns: 60 });
  expect(hitCount).toBeGreaterThan(1000);
});

test('completions and spellings are those of an index of only their collections', async () => {
  for (const { scoped, isolated } of enginePairs) {
    for (const prefix of ['mark', 'z', `${WORDS[0]} mark`])
      expect(await scoped.complete(prefix, 30)).toEqual(await isolated.complete(prefix, 30));
    for (const text of [...MARKER_WORDS, `${WORDS[0]} | ${MARKER_WORDS[1]}`])
      expect((await scoped.search(text)).didYouMean).toEqual((await isolated.search(text)).didYouMean);
  }
  expect(await enginePairs[0].scoped.complete('mark')).toEqual([MARKER_WORDS[0]]);
  expect((await enginePairs[0].scoped.search(MARKER_WORDS[1])).didYouMean).toBe(MARKER_WORDS[0]);
});

test('the filter collection: selects one collection, also the default one', async () => {
  const { scoped } = enginePairs[1];
  for (const name of ['default', 'legal']) {
    const { hits } = await scoped.search(`collection:${name.toUpperCase()}`);
    expect(new Set(hits.map(({ collection }) => collection))).toEqual(new Set([name]));
  }
  expect((await scoped.search('collection:payroll')).total).toBe(0);
});
