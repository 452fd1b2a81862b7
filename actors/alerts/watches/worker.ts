import { serveJobs } from '../../common/async/job-worker.ts';
import { comparePage, getSelectorError } from './comparison.ts';

const JOBS = { comparePage, getSelectorError };
export type ComparisonJobs = typeof JOBS;

serveJobs(JOBS);
