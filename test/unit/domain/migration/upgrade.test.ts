import { expect, test } from 'vitest';
import { Database } from '../../../../actors/common/storage/database.ts';
import { createCollectionClassifier } from '../../../../actors/domain/migration/upgrade.ts';
import { createKeyPrefix, SITES } from '../../../../actors/domain/store/schema.ts';
import { createTempDirectory } from '../../../support/temporary.ts';

test('after a crawl record has expired, only a later successful fetch keeps a page public', async () => {
  const database = await Database.open(createTempDirectory(), 1);
  const crawlsBySite = { 'whole.example': ['kept'], 'gap.example': ['expired', 'kept'] };
  for (const [key, crawls] of Object.entries(crawlsBySite))
    await database.put(createKeyPrefix(SITES, key) + key, { key, crawls });
  const history = { crawlStartTimes: new Map([['kept', 100]]), findCollection: () => undefined };
  const classify = await createCollectionClassifier(history, database);
  await database.close();

  const records = [
    { pass: 2, digest: 'd', visitedAt: 150 },
    { pass: 2, digest: 'd', visitedAt: 50 },
    { pass: 2, digest: 'd', visitedAt: 150, reason: 'HTTP 401' },
    { pass: 0, digest: 'd' },
  ];
  const classifyAll = (site) => records.map((record) => classify(`http://${site}/`, record) ?? 'default');
  expect(classifyAll('whole.example')).toEqual(['default', 'default', 'default', 'default']);
  expect(classifyAll('gap.example')).toEqual(['default', 'private', 'private', 'default']);
});
