import type { Settings } from '../../../protocol/settings/schema.ts';

/** Everything that determines the terms of a text. An index stores it, and is rebuilt when it changes. */
export interface AnalysisConfig {
  /** Incremented with any change to the code, garu-ko or porter2 that alters the indexed terms or their encoding. */
  version: number;
  /** The user dictionary (`analysis.dictionary`), sorted. */
  dictionary: string[];
}

export const ANALYSIS_VERSION = 5;

export const DEFAULT_ANALYSIS: AnalysisConfig = { version: ANALYSIS_VERSION, dictionary: [] };

export function createAnalysisConfig({ analysis }: Settings): AnalysisConfig {
  return { version: ANALYSIS_VERSION, dictionary: [...new Set(analysis.dictionary)].sort() };
}

/** An index that was built with another `ANALYSIS_VERSION` would silently return wrong results. */
export function hasCurrentAnalyser({ version }: AnalysisConfig): boolean {
  return version === ANALYSIS_VERSION;
}
