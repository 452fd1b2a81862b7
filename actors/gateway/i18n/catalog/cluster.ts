import type { CLUSTER_MESSAGES } from '../../../../protocol/catalog/cluster.ts';

export const ko: Record<keyof typeof CLUSTER_MESSAGES, string> = {
  'cluster.starting': '클러스터가 아직 시작하는 중입니다',
  'cluster.machineStopping': '머신이 종료되는 중입니다',
  'cluster.waitingForMachines': 'NATS 서버와 다른 머신을 기다리는 중입니다. {@cause}',
  'cluster.buildingIndex': '저장된 페이지로 색인을 만드는 중입니다',
  'cluster.noSupervisor': '응답하는 슈퍼바이저가 없어 중단된 액터는 표시되지 않습니다. {@cause}',
  'cluster.exitStatus': '종료 코드 {code}',
  'cluster.diskFull':
    '디스크가 가득 찼습니다. 남은 공간은 {free}MB, diskReserve 설정은 {reserve}MB입니다. 공간이 생기면 작업을 재개합니다',
  'cluster.incompatibleVersion':
    '{machines} 머신에서 호환되지 않는 Kachi 버전이 실행 중입니다. 모든 머신을 멈추고 같은 버전을 설치한 뒤 다시 시작하세요. 절차는 CHANGELOG.md 파일에 있습니다',
  'cluster.noLeader': 'JetStream 리더가 없어 수집과 변경이 대기 중입니다. 서버 과반수가 필요합니다',
  'cluster.replicaBehind': '{machines} 머신의 JetStream 복제본이 뒤처져 있습니다. 다른 머신을 멈추지 마세요',
  'cluster.jetStreamUnavailable': 'JetStream 응답이 없습니다: {@cause}',
  'cluster.staleRead': '뒤처진 JetStream 복제본이 응답했습니다',
  'cluster.restoringState': 'JetStream 데이터 일부가 유실되어 머신의 스냅숏에서 복원하는 중입니다',
  'cluster.leaseLost': '도메인 프로세스의 리스가 만료되었습니다',
  'cluster.leaseUnreachable': 'JetStream 연결이 끊겨 도메인 프로세스의 리스가 만료되었습니다',
  'cluster.domainStopping': '도메인 프로세스가 종료되는 중입니다',
  'cluster.shardBehind': '변경 사항은 저장했지만 샤드가 중단되었거나 뒤처져 있습니다. 샤드가 따라잡으면 반영됩니다',
  'cluster.domainMoving': '{domain} 도메인을 다른 저장소로 옮기는 중입니다',
  'cluster.domainArriving': '{domain} 도메인을 아직 이 저장소로 옮기는 중입니다',
  'cluster.notOwner': '이 저장소는 {domain} 도메인을 담당하지 않습니다',
  'cluster.pagesMoving': '{domain} 도메인의 페이지를 다른 저장소로 옮기는 중입니다',
  'cluster.writesBlocked': '{domain} 도메인의 페이지를 저장소 간에 옮기는 중이어서 변경이 대기합니다',
  'cluster.domainsMoving': '{machines} 머신에 있던 도메인을 옮기는 중이어서 변경이 대기합니다',
  'cluster.storeUnresponsive':
    '{domain} 도메인을 담당할 수 있는 {machine} 머신의 도메인 프로세스({store})가 응답하지 않습니다. 프로세스를 시작하거나 도메인이 인계될 때까지 기다리세요',
  'cluster.storeDown':
    '{domain} 도메인을 담당하는 {machine} 머신의 도메인 프로세스({store})가 실행 중이 아닙니다. 프로세스를 시작하거나 도메인이 인계될 때까지 기다리세요',
  'cluster.noStore':
    '{domain} 도메인을 맡을 도메인 프로세스가 없습니다. "kachi up" 또는 "kachi actor domain" 명령으로 시작하세요',
};
