// Crawls Debian's documentation packages, and prints how often a query's expected page ranks first, and how long
// completion takes.
// Usage: npm run bench -- known-pages SEED...   The seeds are servers of your own: the crawl does not pause.
import { KNOWN_PAGES } from '../../eval/known-pages.js';
import { quantile, withNewCluster } from '../support/cluster.js';

const seeds = process.argv.slice(2);
if (seeds.length === 0) throw new Error('Usage: npm run bench -- known-pages SEED...');

async function rankKnownPages(client) {
  const ranks = [];
  for (const { query, isExpectedHit } of KNOWN_PAGES) {
    const { hits, partial } = await client.search(query);
    if (partial) throw new Error(`The reply to "${query}" is partial.`);
    const rank = hits.findIndex(isExpectedHit) + 1 || Number.POSITIVE_INFINITY;
    if (rank > 3) console.log(`Missed: ${query} -> ${hits[0]?.url}`);
    ranks.push(rank);
  }
  const formatRecall = (maxRank) =>
    `${((100 * ranks.filter((rank) => rank <= maxRank).length) / ranks.length).toFixed(1)}%`;
  console.log(
    `Of ${ranks.length} queries, the expected page is first for ${formatRecall(1)}, in the top three for ${formatRecall(3)}.`,
  );
}

/** Types each query a character at a time. */
async function timeCompletion(client) {
  const times = [];
  let completedCount = 0;
  for (const { query } of KNOWN_PAGES) {
    for (let length = 1; length <= query.length; length++) {
      if (!/[\p{L}\p{N}]/u.test(query[length - 1])) continue;
      const startedAt = performance.now();
      const { completions } = await client.complete({ query: query.slice(0, length) });
      times.push(performance.now() - startedAt);
      if (completions.length > 0) completedCount++;
    }
  }
  if (completedCount < 0.9 * times.length)
    throw new Error(`Only ${completedCount} of ${times.length} prefixes were completed.`);
  const formatQuantile = (formatRecall) => `${quantile(times, formatRecall).toFixed(2)} ms`;
  console.log(
    `Completion of ${times.length} prefixes: median ${formatQuantile(0.5)}, p95 ${formatQuantile(0.95)}, p99 ${formatQuantile(0.99)}.`,
  );
}

await withNewCluster({ crawl: { delay: 0 } }, async ({ client }) => {
  const { indexed } = await client.crawl({ sites: seeds.map((seed) => ({ seed })) });
  console.log(`${indexed} pages.`);
  await rankKnownPages(client);
  await timeCompletion(client);
});
