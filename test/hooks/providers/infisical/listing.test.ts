import { suite } from '../../../suite.ts';
import { fakeProject, kmsContract } from './contract.ts';

const test = suite('reading a KMS scope, on a fake server');
kmsContract(test, fakeProject);
test.run();
