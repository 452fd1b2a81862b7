import { ACCESS_API } from './access.ts';
import { ALERTS_API } from './alerts.ts';
import { CLUSTER_API } from './cluster.ts';
import { CRAWL_API } from './crawl.ts';
import { LINK_CHECKS_API } from './link-checks.ts';
import { importPages, moveToCollection, removePages, searchable } from './pages.ts';
import { QUERY_API } from './query.ts';
import { REPORTS_API } from './reports.ts';
import { SEARCH_API } from './search.ts';

/** The requests that programs may send. Each becomes a client method and a section of the protocol reference. */
export const API = {
  ...QUERY_API,
  ...SEARCH_API,
  ...CRAWL_API,
  importPages,
  searchable,
  removePages,
  moveToCollection,
  ...REPORTS_API,
  ...LINK_CHECKS_API,
  ...ALERTS_API,
  ...ACCESS_API,
  ...CLUSTER_API,
};
