// A process that serves engines, and the slow pages that they find. It sends its parent their addresses.
import { once } from 'node:events';
import { createServer } from 'node:http';

const { engines, hosts, pages, pageBytes, stallMs } = JSON.parse(process.argv[2]);
const HITS_PER_PAGE = 20;

let seed = 1;
function random(limit) {
  seed = (seed * 48_271) % 2_147_483_647;
  return seed % limit;
}
const SYLLABLES = 'ka chi ne st ro ba lu mi den tor wal fi sen ga po ri'.split(' ');
const VOCABULARY = Array.from({ length: 5000 }, () =>
  Array.from({ length: 1 + random(4) }, () => SYLLABLES[random(16)]).join(''),
);
const createText = (count) =>
  Array.from({ length: count }, () => VOCABULARY[random(1 + random(VOCABULARY.length))]).join(' ');

function createArticle() {
  let html = `<!doctype html><meta charset="utf-8"><title>${createText(5)}</title><nav><a href="/">Home</a></nav><main>`;
  while (html.length < pageBytes) {
    html += `<p class="text">${createText(40)}. <a href="/${createText(1)}">${createText(3)}</a> ${createText(20)}${random(4) ? '' : ' magpie'}.</p>\n`;
  }
  return Buffer.from(`${html}<p>The magpie.</p></main>`);
}

async function serve(address, handler) {
  const server = createServer(handler);
  await once(server.listen(0, address), 'listening');
  return `http://${address}:${server.address().port}`;
}

const articles = Array.from({ length: pages }, createArticle);
const origins = [];
for (let host = 1; host <= hosts; host++) {
  const origin = await serve(`127.0.7.${host}`, ({ url }, response) => {
    if (url === '/robots.txt') return response.end('User-agent: *\nDisallow: /private\n');
    setTimeout(() => response.setHeader('content-type', 'text/html').end(articles[url.slice(1)]), stallMs);
  });
  origins.push(origin);
}

const hits = articles.map((_, index) => ({
  url: `${origins[index % hosts]}/${index}`,
  title: createText(5),
  content: `${createText(12)} magpie ${createText(12)}`,
}));
const urls = [];
for (let engine = 0; engine < engines; engine++) {
  const engineHits = hits.filter((_, index) => index % engines === engine);
  const url = await serve('127.0.0.1', (request, response) => {
    const parameters = new URLSearchParams(request.url.split('?')[1]);
    const start = (parameters.get('pageno') - 1) * HITS_PER_PAGE;
    const reply = JSON.stringify({ results: engineHits.slice(start, start + HITS_PER_PAGE) });
    // The query `wait100` makes the last engine take 100 ms, and each before it a tenth less.
    const waitMs = (Number(/wait(\d+)/.exec(parameters.get('q'))?.[1] ?? 0) * (engine + 1)) / engines;
    setTimeout(() => response.end(reply), waitMs);
  });
  urls.push(url);
}
process.send(urls);
process.on('disconnect', () => process.exit());
