import { expect, it } from 'vitest';
import { buildDigest } from '../../../../actors/alerts/saved-queries/digest.ts';
import { findNewHits, updateSeenHits } from '../../../../actors/alerts/saved-queries/seen-hits.ts';
import { mergeWithPrevious } from '../../../../actors/alerts/subjects/catalog.ts';

const createHit = (name, ...engines) => ({ url: `https://example.org/${name}`, title: name, snippet: '', engines });
const getTitles = (hits) => hits.map(({ title }) => title);

/** Returns the titles of the new hits of each run, in order. */
function listNewHitsPerRun(...runs) {
  let seen;
  return runs.map(({ hits, lacking = [] }) => {
    const newHits = findNewHits({ hits, lacking }, seen);
    seen = updateSeenHits({ hits, lacking }, seen, new Set());
    return getTitles(newHits);
  });
}

it('does not report a hit as new when it disappears and returns, or has another spelling of its URL', () => {
  const respelt = { ...createHit('a', 'town'), url: 'http://www.example.org/a/?utm_source=x' };
  const runs = [{ hits: [createHit('a', 'local')] }, { hits: [createHit('b', 'local')] }, { hits: [respelt] }];
  expect(listNewHitsPerRun(...runs)).toEqual([[], ['b'], []]);
});

it("uses an engine's first reply as its baseline, even in a later run", () => {
  const newHits = listNewHitsPerRun(
    { hits: [createHit('a', 'local')], lacking: ['town'] },
    { hits: [createHit('b', 'local'), createHit('c', 'town')] },
    { hits: [], lacking: ['town'] },
    { hits: [createHit('c', 'town'), createHit('d', 'town')] },
  );
  expect(newHits).toEqual([[], ['b'], [], ['d']]);
});

it('postpones what does not fit in a digest, and sends each result once', () => {
  const results = { hits: Array.from({ length: 4000 }, (_, number) => createHit(`${number}`, 'local')), lacking: [] };
  let seen = { marks: [], lacking: [] };
  const digests = [];
  for (let hits = results.hits; hits.length > 0; hits = findNewHits(results, seen)) {
    const { sections, postponed } = buildDigest([{ key: 'k', name: 'n', hits }], []);
    digests.push(getTitles(sections[0].hits));
    seen = updateSeenHits(results, seen, postponed);
  }
  expect(digests.length).toBeGreaterThan(1);
  expect(digests.flat()).toEqual(getTitles(results.hits));
});

it("keeps a subject's results from an engine that failed, and only those", () => {
  const old = { hits: [createHit('a', 'local'), createHit('b', 'town')], lacking: [] };
  const merged = mergeWithPrevious({ hits: [createHit('c', 'local')], lacking: ['town'] }, old);
  expect([getTitles(merged.hits), merged.lacking]).toEqual([['c', 'b'], []]);
});
