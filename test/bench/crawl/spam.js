// Runs the spam rules over directories of legitimate pages, and prints what they would drop and what they cost.
// Usage: npm run bench -- spam DIRECTORY...   Reads every .html and .html.gz file below each.
import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { parseTextResponse } from '../../../actors/common/document/parser.ts';
import { detectSpam } from '../../../actors/common/spam/detector.ts';
import { isSoft404 } from '../../../actors/verifier/soft-404.ts';

const MAX_DROPPED_FRACTION = 0.002;

for (const directory of process.argv.slice(2)) {
  const files = readdirSync(directory, { recursive: true }).filter((name) => /\.html(\.gz)?$/.test(name));
  const dropped = { crawled: 0, verified: 0 };
  let elapsedMs = 0;
  for (const file of files) {
    const bytes = readFileSync(join(directory, file));
    const url = new URL(file, 'http://pages.example/').href;
    const body = file.endsWith('.gz') ? gunzipSync(bytes) : bytes;
    const page = { url, ...parseTextResponse(url, { status: 200, headers: {}, body, isTruncated: false }) };
    const startedAt = performance.now();
    const crawlVerdict = detectSpam(page);
    elapsedMs += performance.now() - startedAt;
    // The query is the page's own title, whose words it repeats most.
    const queryWords = page.document.title.toLowerCase().match(/[\p{L}\p{N}]{2,}/gu) ?? [];
    const hitVerdict =
      detectSpam({ ...page, queryWords }) ??
      (isSoft404(page.document) && { rule: 'soft 404', reason: page.document.title });
    if (crawlVerdict) dropped.crawled++;
    if (!hitVerdict) continue;
    dropped.verified++;
    console.log(`  ${file}: ${hitVerdict.rule}: ${hitVerdict.reason}`);
  }
  console.log(
    `${directory}: of ${files.length} pages, ${dropped.crawled} dropped when crawled (${elapsedMs.toFixed(0)} ms in all), ${dropped.verified} as hits`,
  );
  assert(files.length > 0 && dropped.verified <= files.length * MAX_DROPPED_FRACTION);
}
