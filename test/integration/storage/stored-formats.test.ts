import { execFileSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { runKachiJson, startCluster } from '../../support/cluster.ts';
import { createTempDirectory } from '../../support/temporary.ts';

// Each fixture has a data directory and its backup in one stored format. Never regenerate one; add another.
const FIXTURES = join(import.meta.dirname, '../../fixtures');
const SITE = 'http://127.0.0.1:18099';

test.each(readdirSync(FIXTURES).filter((name) => name.startsWith('format-')))(
  'the data directory and the backup in %s keep their pages, links and saved queries',
  async (name) => {
    const directory = createTempDirectory();
    execFileSync('tar', ['-xzf', join(FIXTURES, name), '-C', directory]);
    await runKachiJson(directory, 'restore', 'backup', '--data', 'restored');
    for (const data of ['kachi-data', 'restored']) {
      // With `shards` unset, the cluster keeps the fixture's shard count.
      const { client, killAll } = await startCluster({ data, index: { shards: undefined } }, { directory });
      const { hits, partial } = await client.search('nest | 둥지');
      expect([partial, hits.map(({ url }) => url).sort()]).toEqual([
        false,
        [`${SITE}/`, `${SITE}/ko`, 'https://birds.example/crow'],
      ]);
      expect((await client.backlinks({ target: `${SITE}/ko` })).links).toMatchObject([
        { from: `${SITE}/`, anchor: 'the Korean page' },
      ]);
      expect((await client.listProfiles({})).profiles).toMatchObject([{ query: 'nest' }]);
      await killAll();
    }
  },
);
