import { isDeepStrictEqual } from 'node:util';
import { formatMessage } from '../../../protocol/catalog/index.ts';
import { KachiError } from '../../../protocol/errors.ts';
import type { reindex } from '../../../protocol/messages/cluster.ts';
import type { Settings } from '../../../protocol/settings/schema.ts';
import { pack, unpack } from '../../../protocol/transport/codec.ts';
import type { ParsedRequestOf } from '../../../protocol/transport/endpoint.ts';
import { ANALYSIS_VERSION, type AnalysisConfig, createAnalysisConfig } from '../../common/analysis/config.ts';
import type { ClusterState, Layout } from './cluster-state.ts';

export const CURRENT_LAYOUT_KEY = 'current';
const DEFAULT_SHARDS = 2;

/** Returns the current layout, after replacing it if `settings` differ. `stored` is the fallback for a lost row. */
export function ensureLayout(state: ClusterState, settings: Settings, stored?: Layout): Promise<Layout> {
  // A round trip through MessagePack, so that it compares equal to the stored value.
  const analysis = unpack<AnalysisConfig>(pack(createAnalysisConfig(settings)));
  return state.layouts.update(CURRENT_LAYOUT_KEY, (recorded) => {
    const current = recorded ?? stored;
    const shards = settings.index.shards ?? current?.shards ?? DEFAULT_SHARDS;
    // In a rolling upgrade, a machine that is still on the old version must not undo the new layout.
    const isAhead = settings.machines.length > 0 && (current?.analysis.version ?? 0) > ANALYSIS_VERSION;
    if (current && (isAhead || (current.shards === shards && isDeepStrictEqual(current.analysis, analysis))))
      return current;
    return { id: (current?.id ?? 0) + 1, shards, analysis };
  });
}

/** Makes a new layout current, even if its shard count and analysis are unchanged. Idempotent by the request's `id`. */
export async function createNextLayout(
  state: ClusterState,
  { id, shards, analysis }: ParsedRequestOf<typeof reindex>,
): Promise<Layout> {
  if (analysis && analysis.version !== ANALYSIS_VERSION) {
    throw new KachiError(
      'bad_request',
      'The command and the cluster are different versions of Kachi. Restart the cluster.',
    );
  }
  return state.layouts.update(CURRENT_LAYOUT_KEY, (current) => {
    if (!current) throw new KachiError('unavailable', formatMessage('cluster.starting'));
    if (id !== undefined && current.request === id) return current;
    return {
      id: current.id + 1,
      shards: shards ?? current.shards,
      analysis: (analysis as AnalysisConfig | undefined) ?? current.analysis,
      request: id,
    };
  });
}
