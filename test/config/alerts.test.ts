import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { packagePath } from '../../platform/package.ts';
import { execute } from '../command.ts';
import { scratch, suite } from '../suite.ts';
import { promtoolPath } from '../tools.ts';
import { ALERTS, writeRules } from './alerts.ts';

const test = suite('the alerts');
const promtool = promtoolPath();
const DAY = 86_400;
const token = (metric) => `hsm_secrets_token_${metric}{device="hsm/pico",serial="A",id="a"}`;
const BACKUP = 'hsm_secrets_pool_last_backup_timestamp_seconds{device="hsm/pico"}';
const ANSWERED = 'hsm_secrets_hook_last_success_timestamp_seconds{controller="hsmdevice"}';
const delay = (le) => `hsm_secrets_delivery_delay_seconds_bucket{le="${le}"}`;
const hook = (code) => `hsm_secrets_hook_duration_seconds_count{controller="hsmsecret",code="${code}"}`;

/** Each series as its first value and its rise per minute. The tests' clock starts at 0. */
const HEALTHY = {
  [token('present')]: [1, 0],
  [token('pin_refused')]: [0, 0],
  [token('pin_tries_level')]: [1, 0],
  [token('used_ratio')]: [0.8, 0],
  [token('lag_paths')]: [0, 0],
  [token('damaged_records')]: [0, 0],
  [token('secrets')]: [3, 0],
  'hsm_secrets_pool_writable{device="hsm/pico"}': [1, 0],
  'hsm_secrets_pool_pin_secret_wrong{device="hsm/pico"}': [0, 0],
  'hsm_secrets_resources{kind="HSMSecret",ready="True",reason="InSync"}': [3, 0],
  hsm_secrets_agent_reads_total: [3, 0],
  [BACKUP]: [-6 * DAY, 0],
  [ANSWERED]: [0, 60],
  [delay('1')]: [0, 1],
  [delay('60')]: [0, 1],
  [delay('+Inf')]: [0, 1],
  [hook(429)]: [0, 5],
  [hook(500)]: [2, 0],
};
const TROUBLE = {
  HSMTokenMissing: { [token('present')]: [0, 0] },
  HSMTokenDuplicate: { [token('duplicate')]: [1, 0] },
  HSMPoolNotWritable: { 'hsm_secrets_pool_writable{device="hsm/pico"}': [0, 0] },
  HSMPinSecretWrong: { 'hsm_secrets_pool_pin_secret_wrong{device="hsm/pico"}': [1, 0] },
  HSMPinRefused: { [token('pin_refused')]: [1, 0] },
  HSMPinLastTry: { [token('pin_tries_level')]: [2, 0] },
  HSMTokenNearlyFull: { [token('used_ratio')]: [0.9, 0] },
  HSMTokenBehind: { [token('lag_paths')]: [2, 0] },
  HSMRecordDamaged: { [token('damaged_records')]: [1, 0] },
  HSMBackupOld: { [BACKUP]: [-8 * DAY, 0] },
  HSMCertificateExpiring: { 'hsm_secrets_pool_certificate_expiry_timestamp_seconds{device="a/b"}': [13 * DAY, 0] },
  HSMIssuerRootExpiring: { 'hsm_secrets_issuer_root_expiry_timestamp_seconds{issuer="lab"}': [29 * DAY, 0] },
  HSMResourceNotReady: { 'hsm_secrets_resources{kind="HSMSecret",ready="False",reason="Conflict"}': [1, 0] },
  HSMDeliverySlow: { [delay('1')]: [0, 0] },
  HSMHookErrors: { [hook(500)]: [0, 1] },
  HSMEngineSilent: { [ANSWERED]: undefined },
  HSMOperatorDown: { hsm_secrets_agent_reads_total: undefined },
};

/** A case for promtool: after ninety minutes of these series, exactly these alerts fire. */
function caseOf(name, changes, alerts) {
  const series = Object.entries({ ...HEALTHY, ...changes }).flatMap(([metric, course]) =>
    course ? [{ series: metric, values: `${course[0]}+${course[1]}x90` }] : [],
  );
  const check = {
    expr: 'count by (alertname) (ALERTS{alertstate="firing"})',
    eval_time: '90m',
    exp_samples: alerts.map((alertname) => ({ labels: `{alertname="${alertname}"}`, value: 1 })),
  };
  return { name, interval: '1m', input_series: series, promql_expr_test: [check] };
}

async function assertCases(...tests) {
  const folder = scratch();
  writeFileSync(join(folder, 'test.json'), JSON.stringify({ rule_files: [writeRules(folder)], tests }));
  const { code, output, errors } = await execute(promtool, ['test', 'rules', join(folder, 'test.json')]);
  assert.is(code, 0, output + errors);
}

test('none fires while all is well, and an empty pool needs no backup', () =>
  assertCases(caseOf('healthy', {}, []), caseOf('empty', { ...TROUBLE.HSMBackupOld, [token('secrets')]: [0, 0] }, [])));

test('each fires alone on its trouble', () =>
  assertCases(...ALERTS.map(({ alert }) => caseOf(alert, TROUBLE[alert], [alert]))));

for (const { alert, annotations } of ALERTS) {
  test(`${alert} links to its runbook entry`, () => {
    assert.is(annotations.runbook_url, `docs/runbook.md#${alert.toLowerCase()}`);
    assert.match(readFileSync(packagePath('docs/runbook.md'), 'utf8'), `\n## ${alert}\n`);
  });
}

test.run(promtool ? undefined : 'promtool is not on PATH, and there is no apt-get to fetch it');
