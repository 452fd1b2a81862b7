import { Analyser } from '../../common/analysis/analyser.ts';
import type { AnalysisConfig } from '../../common/analysis/config.ts';
import { serveJobs } from '../../common/async/job-worker.ts';
import { type BuildJob, buildSegment } from './segment-builder.ts';
import { mergeSegments } from './segment-merger.ts';

let analyser: Analyser | undefined;
const jobs = {
  build({ analysis, ...job }: BuildJob & { analysis: AnalysisConfig }): void {
    analyser ??= new Analyser(analysis);
    buildSegment(job, analyser);
  },
  merge: mergeSegments,
};
export type SegmentJobs = typeof jobs;

serveJobs(jobs);
