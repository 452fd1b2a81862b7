// Downloads and parses with Crawlee, and prints how many pages. Arguments: the directory where it is installed, then seeds.
import { createRequire } from 'node:module';
import { join } from 'node:path';

const [directory, ...seeds] = process.argv.slice(2);
const { CheerioCrawler, Configuration, log } = createRequire(join(directory, 'package.json'))('@crawlee/cheerio');
log.setLevel(log.LEVELS.OFF);
let pages = 0;
const requestHandler = async ({ $, enqueueLinks }) => {
  if ($('body').text() !== undefined) pages++;
  await enqueueLinks({ strategy: 'same-origin' });
};
const options = { requestHandler, minConcurrency: 32, maxConcurrency: 32, maxRequestRetries: 0, useSessionPool: false };
await new CheerioCrawler(options, new Configuration({ persistStorage: false, availableMemoryRatio: 0.5 })).run(seeds);
console.log(pages);
