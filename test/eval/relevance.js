// Imports each judged collection into a new cluster, and prints nDCG@10 with `match: "any"` and with the default.
// Usage: npm run eval -- DIR...   A collection is a directory with corpus.jsonl, queries.jsonl and qrels.tsv.
import { withNewCluster } from '../bench/support/cluster.js';
import { computeMean, computeNdcg, findCollections, readCollection } from './collections.js';

const PAGES_PER_REQUEST = 2000;
const QUERY_CONCURRENCY = 8;
const MAX_ATTEMPTS = 5;

/** On a busy machine a shard may answer late, and a partial reply must not be scored. */
async function searchUntilComplete(client, text, options) {
  for (let attempt = 1; ; attempt++) {
    const reply = await client.search(text, options);
    if (!reply.partial) return reply;
    if (attempt === MAX_ATTEMPTS) throw new Error(`A partial answer: ${JSON.stringify(reply.missing)}`);
  }
}

async function evaluateQueries(client, queries, options) {
  const values = [];
  const pendingQueries = queries.values();
  const runWorker = async () => {
    for (const { text, grades } of pendingQueries) {
      const reply = await searchUntilComplete(client, text, options).catch((error) => {
        if (error.code !== 'syntax') throw error;
        console.error(`Counted as 0: ${error.message} ${JSON.stringify(text.slice(0, 80))}`);
        return { hits: [] };
      });
      const urls = reply.hits.map(({ url }) => url);
      values.push(computeNdcg(urls, grades));
    }
  };
  await Promise.all(Array.from({ length: QUERY_CONCURRENCY }, runWorker));
  return computeMean(values);
}

function evaluateCollection({ pages, queries }) {
  return withNewCluster({}, async ({ client }) => {
    for (let start = 0; start < pages.length; start += PAGES_PER_REQUEST) {
      const { rejected } = await client.importPages({ pages: pages.slice(start, start + PAGES_PER_REQUEST) });
      if (rejected.length > 0) throw new Error(`A page was rejected: ${rejected[0].reason}`);
    }
    return {
      any: await evaluateQueries(client, queries, { match: 'any' }),
      auto: await evaluateQueries(client, queries, {}),
    };
  });
}

const printRow = (name, ...cells) => console.log(name.padEnd(16) + cells.map((cell) => `${cell}`.padStart(9)).join(''));

const directories = process.argv.slice(2).flatMap(findCollections);
if (directories.length === 0) {
  console.error('Usage: npm run eval -- DIR\nDIR holds directories with corpus.jsonl, queries.jsonl and qrels.tsv.');
  process.exit(2);
}

printRow('nDCG@10', 'pages', 'queries', 'any', 'default');
const rows = [];
for (const directory of directories) {
  const collection = readCollection(directory);
  const { any, auto } = await evaluateCollection(collection);
  printRow(collection.name, collection.pages.length, collection.queries.length, any.toFixed(3), auto.toFixed(3));
  rows.push({ language: collection.language, any, auto });
}
for (const language of new Set(rows.map((row) => row.language))) {
  const formatMean = (mode) =>
    computeMean(rows.filter((row) => row.language === language).map((row) => row[mode])).toFixed(3);
  printRow(`${language} mean`, '', '', formatMean('any'), formatMean('auto'));
}
