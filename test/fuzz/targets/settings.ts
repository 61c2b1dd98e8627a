// What the hooks read from the cluster. Nothing here opens a connection: a fence only judges text.
import { equal, match, ok } from 'node:assert/strict';
import fc from 'fast-check';
import picomatch from 'picomatch';
import { matcherOf } from '../../../api/glob.ts';
import { AggregatedDevice, ReportingPod } from '../../../api/kinds/hsm-pool.ts';
import { ANNOTATION, DEVICE_LABEL } from '../../../api/names.ts';
import { Path } from '../../../api/secret.ts';
import { mergeById, readReport } from '../../../hooks/controllers/hsmpool/reports.ts';
import { Fences } from '../../../hooks/providers/access/fences.ts';
import { damagedJson, joined, mutated, NAMES, oneOf, words } from '../mutate.ts';
import { MARKER, outcomeOf } from '../oracle.ts';

const TIME = '2026-01-01T00:00:00Z';
const RFC_3339 = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)$/;
const DEVICE = {
  devicePath: '/dev/bus/usb/001/002',
  available: true,
  lastSeen: TIME,
  tokenId: 'a',
  deviceInfo: { label: MARKER },
  pin: 'Accepted',
  capacity: { secrets: 1, objects: 2, bytes: 3 },
  damaged: ['a'],
};
const REPORT = { hsmDeviceName: 'pico', lastReportTime: TIME, discoveredDevices: [DEVICE, DEVICE], fingerprint: 'f' };
const time = fc
  .tuple(
    oneOf('2026-01-01 0000-01-01 2026-02-30'),
    oneOf('T00:00 T00:00:00 T23:59:60 T00:00:00.5 ␣00:00:00'),
    oneOf('Z z +01:00 +01 +24:00 '),
  )
  .map((parts) => parts.join(''));

const podWith = (report) => ({
  metadata: {
    name: 'agent',
    creationTimestamp: TIME,
    labels: { [DEVICE_LABEL]: 'pico' },
    annotations: { [ANNOTATION.report]: report },
  },
  spec: { nodeName: 'node' },
  status: { phase: 'Running' },
});

const FENCE_WORDS = words('␣ , \n # * *a . / /0 /33 /128 : :: %a ␣2001:db8::1%a␣ ␣192.0.2.1 - 0 9 ::ffff: true');
const FENCES = {
  addresses: 'kms.example *.corp.example # a note\n192.0.2.0/24, 2001:db8::/32 203.0.113.7',
  serviceAccounts: 'shop/reader team-*/*',
  cloudIdentity: 'shop team-*',
  allowHttp: 'true',
};
const fenceData = fc
  .constantFrom(...Object.keys(FENCES))
  .chain((key) => mutated([FENCES[key]], FENCE_WORDS, 2 ** 20).map((text) => ({ ...FENCES, [key]: String(text) })));

const pathOf = (name) => fc.array(name, { minLength: 1, maxLength: 4 }).map((names) => names.join('/'));
const nameOf = (pieces) => fc.array(oneOf(pieces), { minLength: 1, maxLength: 3 }).map((each) => each.join(''));

export const settings = {
  "an agent's report gives a status that the API server takes": {
    runs: 200,
    input: fc.oneof(
      damagedJson([REPORT], 256 * 1024, time).map(String),
      time.map((lastReportTime) => JSON.stringify({ ...REPORT, lastReportTime })),
    ),
    check(report) {
      const { pod, devices } = readReport(podWith(report));
      match(ReportingPod.parse(pod).lastReportTime, RFC_3339);
      for (const device of mergeById(devices)) match(AggregatedDevice.parse(device).lastSeen, RFC_3339);
      ok(!pod.error?.includes(MARKER) && !pod.error?.startsWith('unexpected'), pod.error);
      return devices.length > 0;
    },
  },
  'fences are read or refused, and then judge any name': {
    runs: 150,
    input: fc.tuple(
      fc.oneof({ weight: 9, arbitrary: fenceData }, fc.dictionary(NAMES, NAMES)),
      joined(oneOf('a a - team-'), 63),
    ),
    async check([data, name]) {
      const fences = await outcomeOf(() => new Fences('hsm', data));
      if (!fences) return false;
      await outcomeOf(() => fences.requireUrl(new URL(`https://${name}x.example`)));
      for (const address of ['192.0.2.1', '2001:db8::1']) await outcomeOf(() => fences.requireAddress(name, address));
      await outcomeOf(() => fences.requireAccount({ namespace: name, name }));
      await outcomeOf(() => fences.requireCloud(name));
      return true;
    },
  },
  'a glob matches the paths that picomatch does': {
    runs: 400,
    input: fc.tuple(
      // picomatch takes a dot after "***" for any character, and wants one more after "*.*".
      pathOf(fc.oneof(oneOf('* ** a'), nameOf('a b . - * *'))).filter((glob) => !/\*\*\*|\*\.\*/.test(glob)),
      fc.array(pathOf(fc.oneof(oneOf('a b'), nameOf('a b . -'))), { minLength: 20, maxLength: 20 }),
    ),
    check([glob, paths]) {
      const reference = picomatch(glob, { dot: true, strictSlashes: true });
      const valid = paths.filter((path) => Path.safeParse(path).success);
      for (const path of valid) equal(matcherOf(glob)(path), reference(path), `${glob} on ${path}`);
      return valid.some((path) => reference(path));
    },
  },
};
