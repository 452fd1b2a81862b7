import { randomUUID } from 'node:crypto';
import { createAnalysisConfig } from '../../common/analysis/config.ts';
import { sumBy } from '../../common/arrays.ts';
import { withCluster } from '../connection.ts';
import type { GlobalOptions } from '../context.ts';
import { clearProgress, formatCount, printJson, printLine, showProgress } from '../terminal.ts';

export async function rebuildIndex(options: GlobalOptions): Promise<void> {
  await withCluster(options, ['domain'], async (client, _bus, { settings, configFile: file }) => {
    // Without a settings file, keep the cluster's current shard count and dictionary instead of applying the defaults.
    const layoutOptions =
      file === undefined ? {} : { shards: settings.index.shards, analysis: { ...createAnalysisConfig(settings) } };
    const { layout, shards } = await client.reindex({ id: randomUUID(), ...layoutOptions });
    for (;;) {
      const replicas = (await client.status())
        .filter((status) => status.kind === 'shard')
        .filter((status) => status.layout >= layout);
      const byShard = [...Map.groupBy(replicas, ({ shard }) => shard).values()];
      const indexed = sumBy(byShard, (shardReplicas) => Math.max(...shardReplicas.map(({ documents }) => documents)));
      showProgress(`Reindexing: ${formatCount(indexed, 'page')}`);
      if (byShard.length < (replicas[0]?.shards ?? shards) || replicas.some(({ state }) => state !== 'ready')) continue;
      clearProgress();
      return options.json
        ? printJson({ indexed, shards })
        : printLine(`Reindexed ${formatCount(indexed, 'page')} in ${formatCount(shards, 'shard')}.`);
    }
  });
}
