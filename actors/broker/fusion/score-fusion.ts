import type { FusionMethod, Source } from '../../../protocol/messages/query.ts';
import { sumBy } from '../../common/arrays.ts';

/** An engine without scores gets the score 1 / (rank + RANK_OFFSET). */
const RANK_OFFSET = 10;
/** The standard constant k of reciprocal rank fusion. */
const RRF_K = 60;

/** One engine's ranked list, as input to fusion. `key` is a hit's merge key. */
export interface Run {
  name: string;
  weight: number;
  hits: { key: string; rank: number; score?: number }[];
}

export interface FusedHit {
  key: string;
  score: number;
  sources: Source[];
}

/** Scales values to run from 0 to 1. If all are equal, each is 1. */
function normaliseMinMax(values: number[]): number[] {
  const min = Math.min(...values);
  const range = Math.max(...values) - min;
  return values.map((value) => (range > 0 ? (value - min) / range : 1));
}

/** Merges runs into one list, best first. Ties go to the better rank, and then to the earlier run. */
export function fuseRuns(runs: Run[], method: FusionMethod, getBoost: (key: string) => number = () => 1): FusedHit[] {
  const contributions = runs.flatMap((run) => {
    const values = normaliseRun(run, method);
    return run.hits.map(({ key, rank, score }, index) => ({
      key,
      source: { engine: run.name, rank, score, normalised: values[index], weight: run.weight },
    }));
  });
  const fused = [...Map.groupBy(contributions, ({ key }) => key)].map(([key, group]) => {
    const sources = group.map(({ source }) => source);
    const sum = sumBy(sources, ({ normalised, weight }) => normalised * weight);
    return { key, sources, score: sum * (method === 'combmnz' ? sources.length : 1) * getBoost(key) };
  });
  const getBestRank = ({ sources }: FusedHit): number => Math.min(...sources.map(({ rank }) => rank));
  return fused.sort((a, b) => b.score - a.score || getBestRank(a) - getBestRank(b));
}

function normaliseRun({ hits }: Run, method: FusionMethod): number[] {
  if (method === 'rrf') return hits.map(({ rank }) => 1 / (rank + RRF_K));
  const scores = hits.flatMap(({ score }) => score ?? []);
  return normaliseMinMax(scores.length === hits.length ? scores : hits.map(({ rank }) => 1 / (rank + RANK_OFFSET)));
}

export const roundScore = (value: number): number => Math.round(value * 1e4) / 1e4;

/** The arithmetic of a fused score, such as `(town 0.81 + 2 × local 1) × 1.5 boost`. */
export function explainFusedScore({ sources }: FusedHit, method: FusionMethod, boost: number): string {
  const terms = sources.map(
    ({ engine, normalised, weight }) => `${weight === 1 ? '' : `${weight} × `}${engine} ${roundScore(normalised)}`,
  );
  const factors = [
    ...(method === 'combmnz' && sources.length > 1 ? [`${sources.length} engines`] : []),
    ...(boost === 1 ? [] : [`${boost} boost`]),
  ];
  const sum = terms.join(' + ');
  return [factors.length > 0 && terms.length > 1 ? `(${sum})` : sum, ...factors].join(' × ');
}
