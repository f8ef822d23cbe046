/** Conveniences for `%%agent` in JupyterLab. The magic works without them. */

import { JupyterFrontEnd, JupyterFrontEndPlugin } from '@jupyterlab/application';
import { ICommandPalette } from '@jupyterlab/apputils';
import { INotebookTracker, NotebookPanel } from '@jupyterlab/notebook';
import { IStatusBar } from '@jupyterlab/statusbar';
import { LabIcon } from '@jupyterlab/ui-components';

import { hearButtons } from './buttons';
import { highlightProse, makeAgentCell } from './cells';
import { Cost } from './cost';
import { keepEditsOnRename } from './edits';
import { exportRuns } from './export';
import { sendPage } from './page';
import { showProposals } from './proposals';

const icon = new LabIcon({
  name: 'ctx-magic:agent',
  svgstr: `<svg xmlns="http://www.w3.org/2000/svg" width="16" viewBox="0 0 24 24">
    <path class="jp-icon3" fill="#616161" d="M10 5l2.3 6.2L18.5 13.5l-6.2 2.3L10 22l-2.3-6.2L1.5 13.5l6.2-2.3zM18.5 1.5l1.1 2.9 2.9 1.1-2.9 1.1-1.1 2.9-1.1-2.9-2.9-1.1 2.9-1.1z"/>
  </svg>`
});

function activate(
  app: JupyterFrontEnd,
  tracker: INotebookTracker,
  palette: ICommandPalette | null,
  statusBar: IStatusBar | null
): void {
  const current = (): NotebookPanel | null =>
    tracker.currentWidget === app.shell.currentWidget ? tracker.currentWidget : null;

  const commands = {
    'ctx-magic:agent-cell': {
      label: 'New Agent Cell',
      caption: 'New agent cell',
      icon,
      isEnabled: () => current() !== null,
      execute: () => makeAgentCell(tracker.currentWidget!)
    },
    'ctx-magic:export': {
      label: 'Export Agent Runs…',
      isEnabled: () => !!current()?.sessionContext.session?.kernel,
      execute: () => exportRuns(tracker.currentWidget!)
    }
  };
  for (const [command, options] of Object.entries(commands)) {
    app.commands.addCommand(command, options);
    palette?.addItem({ command, category: 'Agent' });
  }
  tracker.currentChanged.connect(() => app.commands.notifyCommandChanged('ctx-magic:agent-cell'));
  tracker.widgetAdded.connect((_, panel) => highlightProse(panel.content));
  tracker.widgetAdded.connect((_, panel) => sendPage(panel, tracker));
  tracker.widgetAdded.connect((_, panel) => showProposals(panel));
  tracker.widgetAdded.connect((_, panel) => keepEditsOnRename(panel));
  hearButtons(tracker);
  statusBar?.registerStatusItem('ctx-magic:cost', {
    item: new Cost(tracker),
    align: 'right',
    rank: 5,
    isActive: () => current() !== null
  });
}

const plugin: JupyterFrontEndPlugin<void> = {
  id: 'ctx-magic:plugin',
  description: 'Agent cells, their cost and their code.',
  autoStart: true,
  requires: [INotebookTracker],
  optional: [ICommandPalette, IStatusBar],
  activate
};

export default plugin;
