/** Problems of actors, stores and machines. */
export const CLUSTER_MESSAGES = {
  'cluster.starting': 'The cluster is still starting.',
  'cluster.machineStopping': 'The machine is stopping.',
  'cluster.waitingForMachines': 'Waiting for NATS and the other machines. {@cause}',
  'cluster.buildingIndex': 'Building the index from the stored pages.',
  'cluster.noSupervisor': 'No supervisor answers, so actors that are down are not listed. {@cause}',
  'cluster.exitStatus': 'status {code}',
  'cluster.diskFull':
    'The disk is full: {free} MB is free, and diskReserve is {reserve} MB. Work resumes when there is room.',
  'cluster.incompatibleVersion':
    'An incompatible version of Kachi is running on {machines}. Stop every machine, install the same version on each, and start them again. CHANGELOG.md gives the steps.',
  'cluster.noLeader': 'JetStream has no leader, so crawls and changes wait. It needs most of its servers.',
  'cluster.replicaBehind': "JetStream's copy on {machines} is behind. Stop no other machine.",
  'cluster.jetStreamUnavailable': 'JetStream did not answer: {@cause}',
  'cluster.staleRead': 'JetStream answered from a copy that is behind.',
  'cluster.restoringState': "JetStream has lost rows, which are being restored from a machine's snapshot.",
  'cluster.leaseLost': 'The domain process has lost its lease.',
  'cluster.leaseUnreachable': 'The domain process has lost its lease, as JetStream is out of reach.',
  'cluster.domainStopping': 'The domain process is stopping.',
  'cluster.shardBehind': 'The change is stored, but a shard is down or behind. It will show once that catches up.',
  'cluster.domainMoving': '{domain} is moving to another store.',
  'cluster.domainArriving': '{domain} is still moving to this store.',
  'cluster.notOwner': 'This store does not own {domain}.',
  'cluster.pagesMoving': 'The pages of {domain} are moving to another store.',
  'cluster.writesBlocked': 'The pages of {domain} are moving between stores. Changes to them wait.',
  'cluster.domainsMoving': 'Domains that were on {machines} are moving, and changes to them wait.',
  'cluster.storeUnresponsive':
    'The domain process {store} on {machine} does not answer, and may hold {domain}. Start it, or wait until its domains are adopted.',
  'cluster.storeDown':
    'The domain process {store} on {machine}, which holds {domain}, is not running. Start it, or wait until its domains are adopted.',
  'cluster.noStore': 'No domain process can take {domain}. Start one with "kachi up" or "kachi actor domain".',
} as const;
