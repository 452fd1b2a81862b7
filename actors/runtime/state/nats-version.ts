/** Older servers break compare-and-set, or report a copy that lost rows as current. */
export const MIN_NATS_VERSION = '2.15';

export function isSupportedNatsVersion(version: string): boolean {
  return version.localeCompare(MIN_NATS_VERSION, 'en', { numeric: true }) >= 0;
}
