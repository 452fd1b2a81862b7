// Size units and limits. This module has no imports, so that a worker thread need not load the schemas.
export const MAX_URL_LENGTH = 4096;
export const MAX_TEXT_LENGTH = 16 * 1024 * 1024;

export const KIB = 1024;
export const MIB = 1024 * KIB;
