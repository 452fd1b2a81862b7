// Runs Kachi and its peers on the same sites in one run, checks that they did the same work, and prints ratios.
//
//   npm run bench -- peers SEED... [--only crawl,index,shard,growth] [--seed N]
//       [--opensearch PREFIX]   where conda-forge's opensearch is installed; it brings Java and Lucene too
//       [--omindex]             also time Xapian's omindex
//       [--crawlee DIRECTORY]      where @crawlee/cheerio is installed
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { readPages, splitPassages } from '../support/corpus.js';
import { measureDuringCrawl, measureGrowth } from '../support/growth.js';
import { compareWithCrawlers, downloadSites } from '../support/versus-crawlers.js';
import { compareWithLucene } from '../support/versus-lucene.js';
import { compareWithOpenSearch } from '../support/versus-opensearch.js';

const createStringOption = (defaultValue) => ({ type: 'string', default: defaultValue });
const { values, positionals: seeds } = parseArgs({
  allowPositionals: true,
  options: {
    only: createStringOption('crawl,index,shard,growth'),
    seed: createStringOption(String(Date.now() % 1e6)),
    opensearch: createStringOption(''),
    crawlee: createStringOption(''),
    omindex: { type: 'boolean' },
  },
});
const isSelected = (part) => values.only.split(',').includes(part);
const tempDirectory = mkdtempSync(join(tmpdir(), 'kachi-bench-'));
const context = {
  ...values,
  seeds,
  tempDirectory,
  downloads: join(tempDirectory, 'downloads'),
  prefix: values.opensearch,
  seed: Number(values.seed),
};
console.log(`Query seed ${context.seed}`);
try {
  await (isSelected('crawl') ? compareWithCrawlers(context) : downloadSites(seeds, context.downloads));
  if (values.only !== 'crawl') {
    const pages = await readPages(context.downloads);
    context.corpora = { pages, passages: splitPassages(pages) };
  }
  if (isSelected('index') && context.prefix) await compareWithOpenSearch(context);
  if (isSelected('shard') && context.prefix) await compareWithLucene(context);
  if (isSelected('growth')) await measureGrowth(context).then(() => measureDuringCrawl(context));
} finally {
  rmSync(tempDirectory, { recursive: true, force: true });
}
