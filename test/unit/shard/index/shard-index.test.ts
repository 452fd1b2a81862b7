import { readdirSync, readFileSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { runToCompletion } from '../../../../actors/common/async/scheduler.ts';
import { findMerge } from '../../../../actors/shard/index/merge-policy.ts';
import { weighTerms } from '../../../../actors/shard/search/bm25.ts';
import { createSummary } from '../../../../actors/shard/search/summary.ts';
import { createRandomPage, createSeededRandom, queryArbitrary, WORDS } from '../../../support/generators/corpus.ts';
import { analyser, createChange, inProcessWriter, openIndex, searchIndex } from '../../../support/index-engine.ts';
import { createTempDirectory } from '../../../support/temporary.ts';

const step = fc.oneof(
  { arbitrary: fc.record({ changes: fc.integer({ min: 1, max: 500 }), seed: fc.nat() }), weight: 3 },
  fc.record({ merge: fc.tuple(fc.nat(), fc.integer({ min: 1, max: 4 })) }),
  fc.constant({ reopen: true }),
);

test('Boolean and phrase queries equal a naive scan, through updates, deletions, merges and restarts', async () => {
  let hitCount = 0;
  const property = fc.property(
    fc.array(step, { minLength: 2, maxLength: 8 }),
    fc.array(queryArbitrary, { minLength: 25, maxLength: 25 }),
    async (steps, queries) => {
      const directory = createTempDirectory();
      let index = await openIndex(directory);
      const model = new Map();
      for (const { changes, seed, merge } of steps) {
        if (changes) {
          const random = createSeededRandom(seed);
          const pages = Array.from({ length: changes }, () =>
            createRandomPage(random, Math.floor(random() * 700), true),
          );
          for (const page of pages) {
            if (random() < 0.2) page.text = undefined;
            if (page.text === undefined) model.delete(page.url);
            else model.set(page.url, page);
          }
          await index.apply(pages.map(createChange), {});
        } else if (merge && index.segments.length > 0) {
          const start = merge[0] % index.segments.length;
          await index.merge(start, start + merge[1]);
        } else {
          await index.close();
          index = await openIndex(directory);
        }
      }
      for (const { text, isMatch } of queries) {
        const expected = [...model.values()].filter(isMatch).map(({ url }) => url);
        const { urls, total } = searchIndex(index, text);
        expect(urls.sort(), text).toEqual(expected.sort());
        expect(total, text).toBe(expected.length);
        hitCount += total;
      }
      await index.close();
    },
  );
  await fc.assert(property, { seed: 2, numRuns: 30 });
  expect(hitCount).toBeGreaterThan(10_000);
});

test('block skipping returns the same top hits as scoring everything', async () => {
  const index = await openIndex();
  const random = createSeededRandom(3);
  for (const size of [6000, 3000, 200]) {
    await index.apply(
      Array.from({ length: size }, () => createChange(createRandomPage(random, Math.floor(random() * 20_000), true))),
      {},
    );
  }
  const anyOf = fc.subarray(WORDS, { minLength: 1 }).map((words) => ({ text: words.join(' | ') }));
  let skippedCount = 0;
  const property = fc.property(fc.oneof(queryArbitrary, anyOf), fc.constantFrom(1, 10, 150), ({ text }, limit) => {
    const exhaustive = searchIndex(index, text, { limit: 100_000, count: true });
    const top = searchIndex(index, text, { limit, count: false });
    expect(top.hits, text).toEqual(exhaustive.hits.slice(0, limit));
    expect(top.total).toBeLessThanOrEqual(exhaustive.total);
    if (top.totalExact) expect(top.total).toBe(exhaustive.total);
    if (top.total < exhaustive.total) skippedCount++;
  });
  await fc.assert(property, { seed: 4, numRuns: 150 });
  expect(skippedCount).toBeGreaterThan(50);
  await index.close();
});

test('a page that is replaced or removed while a merge runs is not restored by the merge', async () => {
  let finishMerge = () => {};
  const mergeAllowed = new Promise((resolve) => {
    finishMerge = resolve;
  });
  const index = await openIndex(undefined, {
    ...inProcessWriter,
    merge: (job) => mergeAllowed.then(() => inProcessWriter.merge(job)),
  });
  const putPage = (name, text) => index.apply([createChange({ url: `http://a.example/${name}`, text })], {});
  for (const name of ['a', 'b', 'c']) await putPage(name, 'old');
  const merged = index.merge(0, 3);
  await putPage('a', 'new');
  await putPage('b', undefined);
  finishMerge();
  await merged;
  expect(searchIndex(index, 'old').urls).toEqual(['http://a.example/c']);
  expect(searchIndex(index, 'new').urls).toEqual(['http://a.example/a']);
  await index.close();
});

test("a former owner's change creates a fence that survives a restart, and a retired store's pages are dropped", async () => {
  const directory = createTempDirectory();
  let index = await openIndex(directory);
  await index.apply([createChange({ url: 'http://a.example/1', text: 'fresh', epoch: 5, store: 'new' })], {});
  await index.apply([createChange({ url: 'http://b.example/1', text: 'other', store: 'old' })], {});
  await index.apply([createChange({ url: 'http://a.example/1', text: 'stale', epoch: 4, store: 'old' })], {
    old: { run: 1, sequence: 9 },
  });
  await index.close();

  index = await openIndex(directory);
  expect(searchIndex(index, 'stale').urls).toEqual([]);
  const listed = index.listFences();
  expect(listed).toEqual([{ store: 'old', domain: 'a.example', epoch: 5 }]);
  await index.apply([createChange({ url: 'http://a.example/2', text: 'stale', epoch: 4, store: 'old' })], {});
  await index.clearFences(listed);
  expect(index.listFences('old'), 'a fence that was created again is kept').toHaveLength(1);

  await index.dropStore('old');
  expect(searchIndex(index, 'fresh | other').urls).toEqual(['http://a.example/1']);
  expect([index.cursors.old.sequence, index.listFences()]).toEqual([0, []]);
  await index.close();
});

test('a snippet shows the phrase from deep in a long page, also after a merge', async () => {
  const index = await openIndex();
  const createFiller = (count) => 'magpie filler 까치 😀 text. '.repeat(count);
  const text = `${createFiller(300)}nest alone ${createFiller(4000)}the Magpie\nNEST is domed ${createFiller(500)}`;
  await index.apply(
    [
      createChange({ url: 'http://a.example/gone', text: createFiller(900) }),
      createChange({ url: 'http://a.example/', text }),
    ],
    {},
  );
  await index.apply([createChange({ url: 'http://a.example/gone' })], {});
  await index.merge(0, 1);
  const { hits, plan, statistics } = searchIndex(index, '"magpie nest"');
  const { segment, document } = index.findById(hits[0].id);
  const { snippet, highlights } = runToCompletion(
    createSummary(segment, document, weighTerms(plan, statistics), analyser),
  );
  expect(snippet).toMatch(/^… .*the Magpie NEST is domed.* …$/);
  expect(new Set(highlights.map((range) => snippet.slice(...range)))).toEqual(new Set(['magpie', 'Magpie', 'NEST']));
  expect(segment.readPage(document).readText().text).toBe(text);
  await index.close();
});

test('pages with more words than the analyser caches are all found, also after a merge', async () => {
  const index = await openIndex();
  const [batches, wordsPerBatch] = [4, 150_000];
  const createWord = (number) => `w${number}x`;
  for (let batch = 0; batch < batches; batch++) {
    const words = Array.from({ length: wordsPerBatch }, (_, offset) => createWord(batch * wordsPerBatch + offset));
    const text = `${words.join(' ')} 검색엔진은`;
    await index.apply([createChange({ url: `http://a.example/${batch}`, title: `Nests ${batch}`, text })], {});
  }
  expect(analyser.vocabulary.size).toBeLessThan(batches * wordsPerBatch);
  for (const merged of [1, batches]) {
    await index.merge(0, merged);
    for (let number = 0; number < batches * wordsPerBatch; number += 997) {
      const url = `http://a.example/${Math.floor(number / wordsPerBatch)}`;
      expect(searchIndex(index, `${createWord(number)} title:nest 엔진`).urls).toEqual([url]);
    }
  }
  let terms = 0;
  runToCompletion(index.segments[0].dictionary.visitTerms({ from: 'w', to: 'x' }, () => terms++));
  expect(terms).toBe(batches * wordsPerBatch);
  await index.close();
});

test.each([
  ['truncated', (path) => truncateSync(path, 20)],
  [
    'changed in one bit',
    (path) =>
      writeFileSync(
        path,
        readFileSync(path).map((byte, offset) => (offset === 9 ? byte ^ 1 : byte)),
      ),
  ],
])('a segment that is %s fails with DamagedSegmentError', async (_, damage) => {
  const directory = createTempDirectory();
  const index = await openIndex(directory);
  await index.apply([createChange({ url: 'http://a.example/', text: 'some words' })], {});
  await index.close();
  damage(join(directory, 'segments', readdirSync(join(directory, 'segments'))[0]));
  const read = openIndex(directory).then((damaged) => searchIndex(damaged, 'words').urls);
  await expect(read).rejects.toThrow('is damaged');
});

test('merges keep segments few, and rewrite each byte only a few times', () => {
  const random = createSeededRandom(5);
  const segments = [];
  const totals = { added: 0, rewritten: 0, maxSegmentCount: 0 };
  for (let count = 0; count < 5000; count++) {
    const bytes = random() < 0.1 ? 5e6 : 1e4;
    segments.push({ bytes, documentCount: 1, deletedCount: 0 });
    totals.added += bytes;
    for (let range = findMerge(segments, false); range; range = findMerge(segments, false)) {
      const merged = segments.slice(...range).reduce((sum, segment) => sum + segment.bytes, 0);
      segments.splice(range[0], range[1] - range[0], { bytes: merged, documentCount: 1, deletedCount: 0 });
      totals.rewritten += merged;
    }
    totals.maxSegmentCount = Math.max(totals.maxSegmentCount, segments.length);
  }
  expect(totals.maxSegmentCount).toBeLessThan(45);
  expect(totals.rewritten / totals.added).toBeLessThan(6);
});
