/**
 * A backup is a directory with one record file for the cluster state and one per store. The manifest is written last.
 */
export const MANIFEST_FILE = 'backup.json';
export const STATE_FILE = 'state';
export const BACKUP_FORMAT = 1;

export interface BackupManifest {
  format: number;
  id: string;
  takenAt: string;
  stores: { id: string; machine: string; dedicated: boolean }[];
}

export const getStoreFileName = (id: string): string => `store-${id}`;
