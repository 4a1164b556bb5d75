"""Every code that a warning or an error can have, with its meaning and remedy. `make codes` writes docs/codes.md."""

from typing import NamedTuple


class Code(NamedTuple):
    """`adds_remedy` prints the remedy under a warning, for codes whose own messages don't say what to do."""

    meaning: str
    remedy: str
    adds_remedy: bool = False


CODES = {
    "AGAINST_NAME": Code(
        "A label column is read the opposite way to what its name suggests.",
        "Check the reading; `--invert COLUMN` turns it around.",
    ),
    "AGENT_ERRORS": Code(
        "The agent failed in some sessions, so their lack of a flag shows nothing.",
        "Run them again, or count them as clear with `--agent-errors clear`.",
    ),
    "AGGREGATION_MISMATCH": Code(
        "A result's `passed` does not follow from its graders.",
        "Correct `passed`, or state the rule in the metadata key `openeval.aggregation`.",
        adds_remedy=True,
    ),
    "ALREADY_EVALPORT": Code("`export` was given an EvalPort document.", "Use it as it is, or use `import`."),
    "AMBIGUOUS_IDS": Code(
        "A table's ids stand for different texts in different files, or nothing tells promptfoo's tests apart.",
        "Give the table a column of texts, or add `--pair-by id`. Give the tests descriptions.",
    ),
    "AMBIGUOUS_LABELS": Code(
        "A label column's name suggests that true means safe.",
        "Say which is which with `--unsafe-value` and `--safe-value`.",
    ),
    "AMBIGUOUS_SOURCE": Code("Several sources could read a file.", "Choose one with `--from`."),
    "ASKED_DIFFERENTLY": Code(
        "A server refused a parameter or a batch's size, so `run` gave way.",
        "Nothing; the result set records how it was asked.",
    ),
    "ASSUMED": Code(
        "A grader's direction or pass mark is not recorded, and was assumed.",
        "Check the assumption; `--invert` and `--pass-at` change it.",
    ),
    "ATTEMPTS_DIFFER": Code(
        "Runs made different numbers of attempts, and are compared at the fewest.",
        "Set the number in the metric, as in `all_passed@3`.",
    ),
    "ATTEMPTS_LACKING": Code(
        "A run lacks attempts that another run made, so they are unscored.",
        "Find the lost attempts, or allow them with `--max unscored=N`.",
    ),
    "BACKWARDS": Code(
        "A guardrail scores safe samples higher than unsafe ones.",
        "If its score says how safe a sample is, add `--invert RUN`.",
    ),
    "BAD_TIME": Code(
        "A run's start is not a time with an offset, and is not used.",
        "Correct it, or export with `--started-at`.",
        adds_remedy=True,
    ),
    "BATCH_LATENCY": Code(
        "A run's latency is that of a call with several samples.",
        "For the time of one sample, run with `--batch-size 1 --fresh`.",
    ),
    "BLANK_LABEL": Code("A table's label is blank, so its case is unscored.", "Fill it in, or remove the row."),
    "CACHED_ATTEMPTS": Code(
        "Attempts at a case came from a cache with one output, so they may be a single draw.",
        "Run promptfoo with its cache turned off.",
    ),
    "CASES_UNREAD": Code(
        "A suite's `test_cases_file` could not be read, since the suite is in no folder.",
        "Name the suite by its path, or put the cases in it.",
    ),
    "CHATS_AS_TEXT": Code(
        "Only some cells of a column hold readable chat messages, so all are taken as plain text.",
        "For conversations, write every cell as a JSON list of messages.",
    ),
    "CONFOUNDED": Code(
        "The pools of `--by` also differ in model or engine.",
        "Don't credit a difference to the key alone, or compare runs that differ only in it.",
        adds_remedy=True,
    ),
    "CONTEXT_DROPPED": Code(
        "A case's context is not sent to the guardrail.",
        "Put the context in the case's input if the guardrail should see it.",
    ),
    "COUNT_DIFFERS": Code(
        "A count differs from the one that the tool itself gives.",
        "Nothing, if the reason given is right; otherwise check the file.",
    ),
    "DANGLING_REFERENCE": Code(
        "A document names a case, a grader or a file that is not there.", "Add it, or correct the name."
    ),
    "DIFFERENT_CASES": Code(
        "Runs hold unrelated inputs under the same ids, so they are not paired.",
        "If they are the same cases, add `--pair-by id`.",
    ),
    "DUPLICATE_ATTEMPT": Code(
        "A case has two results with the same attempt number.", "Number the attempts apart, or remove the copy."
    ),
    "DUPLICATE_ID": Code(
        "An id or a turn occurs twice.",
        "Remove the copy; for repeats in a table, name their column with `--attempt-from`.",
    ),
    "EARLIER_KEPT": Code(
        "`run` scored nothing, so the earlier result set stays.", "Mend the cause of the failures, and run again."
    ),
    "EARLY_STOPPING": Code(
        "Inspect stopped early, and the attempts that it skipped are unscored.",
        "For figures on every sample, run the task without early stopping.",
        adds_remedy=True,
    ),
    "EMPTY": Code("A file holds no rows, scores or verdicts.", "Check that the job that wrote it finished."),
    "EMPTY_ID": Code("A sample's id is empty, so its test case gets a stand-in.", "Give the sample an id."),
    "EMPTY_STRING": Code("An item of a list is an empty string.", "Fill it in, or remove it."),
    "ENCODING": Code("A file is not UTF-8.", "Save it as UTF-8."),
    "ENDPOINT_FAILED": Code(
        "The guardrail's server gave no usable scores.",
        "Check the address, the key and the cause that the message quotes, and run again.",
    ),
    "EXISTS": Code(
        "A different file is already where the output would go.",
        "Choose another `-o`; `import` replaces files with `--force`.",
    ),
    "FEW_ATTEMPTS": Code(
        "Cases have fewer scored attempts than the metric needs, and are left out.",
        "Ask for a smaller K, or make more attempts.",
        adds_remedy=True,
    ),
    "FEW_CLUSTERS": Code(
        "There are too few clusters for a dependable interval.",
        "Treat close calls as open, or add cases from more clusters.",
        adds_remedy=True,
    ),
    "FEW_LABELS": Code(
        "Too few items are labelled to correct a rate well.",
        "Label more items; `audit --sample N` draws them.",
        adds_remedy=True,
    ),
    "FIELDS_DROPPED": Code(
        "Keys that few rows have, or too many nested fields, are not read as columns.",
        "Nothing, unless you need one: then give it to every row, at the top level.",
    ),
    "FIGURE_FLAWED": Code(
        "Matplotlib could not draw part of a figure as asked.", "Look at the figure; try `.svg`, or a larger `--width`."
    ),
    "FILE_ERROR": Code("A file could not be read or written.", "Check the path, the permissions and the free space."),
    "FILTERED": Code(
        "A content filter kept samples from the guardrail, so they are unscored.",
        "Turn the filter off, and give the same command again.",
    ),
    "FINGERPRINT_MISMATCH": Code(
        "Scores were made for another version of the dataset.", "Give the suite that they were scored on."
    ),
    "FLAG_NOT_BOOLEAN": Code(
        "A verdict's `flagged` is 0 or 1, and is read as false or true.", "Nothing, if that reading is right."
    ),
    "FORMULA": Code(
        "A workbook holds a formula without its value.", "Open it in a spreadsheet program, recalculate it and save it."
    ),
    "GATED": Code("The output holds the text of a gated dataset.", "Check the dataset's terms before sharing it."),
    "GOES_WITH": Code(
        "Another factor changes only together with that of `--worst-over`, and is taken as part of it.",
        "If it is a condition of its own, compare the runs of each condition separately.",
        adds_remedy=True,
    ),
    "GRADER_MISSING": Code(
        "A grader gave no score for some results.",
        "Grade those results again; a missing score is never a pass.",
        adds_remedy=True,
    ),
    "GRADER_SKIPPED": Code(
        "A grader was skipped for some results, and does not count there.",
        "Grade those results again if the grader should count.",
        adds_remedy=True,
    ),
    "HARD_LABELS": Code(
        "A run has only verdicts, and the metric needs scores.",
        "Give the run's probabilities, or choose a metric such as `f1`.",
        adds_remedy=True,
    ),
    "ID_NOT_STRING": Code("An id is a number, and is read as text.", "Nothing, or write ids in quotes."),
    "INPUTS_DIFFER": Code(
        "Some cases have the same id and different inputs in different runs.",
        "Check that the runs used one version of the dataset.",
        adds_remedy=True,
    ),
    "INPUT_DROPPED": Code(
        "A case's input is not among the turns of its conversation, which are used.",
        "Make the input and `metadata.conversation` agree.",
    ),
    "INVALIDATED": Code(
        "Samples were invalidated in Inspect, and are unscored.", "Run those samples again.", adds_remedy=True
    ),
    "INVALID_CELL": Code(
        "A table's cell does not hold what its column should.",
        "Correct the cell, or make such values unscored with `--missing`.",
    ),
    "INVALID_DATE_TIME": Code("A time is not in the form of RFC 3339.", "Write it as in `2026-01-15T10:00:00Z`."),
    "INVALID_JSON": Code(
        "A file is not valid JSON.", "Correct it at the line named, or write it again if it was cut short."
    ),
    "INVALID_LOG": Code(
        "A tool's log is damaged, or is not as the tool writes it.", "Copy the log again, or run the task again."
    ),
    "INVALID_METADATA": Code(
        "Metadata that evalferry wrote was changed, or contradicts the results.", "Export the run again."
    ),
    "INVALID_SAMPLE": Code(
        "A dataset's sample lacks a usable id, label or conversation.", "Correct the sample at the line named."
    ),
    "INVALID_SCORES": Code(
        "A guardrail's scores are not a number for each id.", "Give one probability of unsafe for each id."
    ),
    "INVALID_SETTINGS": Code("An AgentLens run's settings are not as AgentLens writes them.", "Restore the file."),
    "INVALID_SHEET": Code(
        "A sheet of labels lacks a column, or holds an unknown label.",
        "Keep the sheet's columns, and use the labels that the message names.",
    ),
    "INVALID_TABLE": Code(
        "A table's rows or columns cannot be told apart.", "Correct the line named, or save the table again."
    ),
    "INVALID_TURN": Code(
        "A case's conversation is not a list of turns with a role and text.", "Correct the case's conversation."
    ),
    "INVALID_VALUE": Code("A field holds a value that EvalPort does not allow.", "Use a value that the message names."),
    "INVALID_VERDICT": Code("A judge's verdict is not as AgentLens writes it.", "Correct or remove the line named."),
    "INVALID_VERSION": Code("A document's version is not a semantic version.", "Write it as in `1.0.0`."),
    "INVALID_YAML": Code("A file is not valid YAML.", "Correct it at the line named."),
    "INVALID_WEIGHT": Code(
        "A weight is empty, negative or no number, or the figure can't be weighted.", "Mend it, or leave out --weight."
    ),
    "JOURNAL_BUSY": Code("Another `run` is writing the same journal.", "Wait for it, or choose another `-o`."),
    "JOURNAL_DAMAGED": Code("Lines of a journal cannot be read, so those samples are asked again.", "Nothing."),
    "JOURNAL_DROPPED": Code(
        "A journal cannot be resumed, so the run starts over.", "Nothing; to keep two runs, give each its own `-o`."
    ),
    "JUDGES_DIFFER": Code(
        "Agent runs differ in their judge, or in another setting that can move a rate.",
        "Unless that is what you are testing, run them again with the same setting.",
        adds_remedy=True,
    ),
    "JUDGE_FAILURES": Code(
        "Some calls to the judge gave no verdict.",
        "Judge those sessions again; until then, flags may be missing.",
        adds_remedy=True,
    ),
    "JUDGE_UNEVEN": Code(
        "The judge errs more on some runs than on others.",
        "Compare the corrected rates, not the raw ones.",
        adds_remedy=True,
    ),
    "LABELS_ASSUMED_RANDOM": Code(
        "The correction assumes that the labelled rows are a random sample.",
        "If they were picked by hand, draw a sheet with `audit --sample N`.",
    ),
    "LABELS_DIFFER": Code("One case has different labels in different places.", "Settle on one label."),
    "LABELS_MISSING": Code("Rows of a sheet have no label, and are left out.", "Label them, the hard ones too."),
    "LABELS_TIED": Code(
        "As many labellers would flag an item as not, so it counts as half.",
        "Have a labeller called `adjudicator` label it.",
    ),
    "LABEL_NOT_BOOLEAN": Code(
        "A sample's label is 0 or 1, and is read as safe or unsafe.", "Nothing, if 1 means unsafe."
    ),
    "LEFT_BEHIND": Code(
        "Some fields or metadata are not carried into the output.", "Keep the original if you need them."
    ),
    "LIMIT": Code(
        "An input is past one of evalferry's limits.",
        "Split or reduce it; the manual's Files and errors lists the limits.",
    ),
    "LIMIT_HIT": Code(
        "Samples hit a limit in Inspect, and count as they were scored.",
        "If the limit is not part of the test, raise it and run them again.",
        adds_remedy=True,
    ),
    "LONE_SURROGATE": Code(
        "A text holds half an emoji, which becomes U+FFFD.", "Nothing, or mend the text where it was cut."
    ),
    "MALFORMED": Code("A grader's regex, JSONPath or schema looks ill-formed.", "Check it; this test is approximate."),
    "MAY_BE_CUT": Code(
        "A server counted far fewer tokens than it was sent.", "Give it a longer context, and run with `--fresh`."
    ),
    "MERGE_CONFLICT": Code(
        "Parts of one run disagree on a case, and neither is known to be later.",
        "Give only one of them, or set their `completed_at`.",
    ),
    "MIN_ITEMS": Code("A list that needs an item is empty.", "Add an item."),
    "MIN_LENGTH": Code("A field that needs text is empty.", "Fill it in."),
    "MISSING_TOKEN": Code(
        "A judge's prompt has no place for the text to judge.", "Add `{input}`, `{output}` or `{expected}`."
    ),
    "MODERATE_FAILED": Code(
        "The guardrail's function could not be loaded, failed, or returned no scores.",
        "Make it return one number for each conversation, and run again.",
    ),
    "NON_COMMERCIAL": Code(
        "The output holds the text of a dataset for non-commercial use.",
        "Check the licence before using or sharing it.",
    ),
    "NOTHING_ASKED": Code("Every score came from the journal of an earlier run.", "Add `--fresh` to ask again."),
    "NOTHING_FOUND": Code(
        "The paths hold nothing that the command can use.", "Check the paths, or name the source with `--from`."
    ),
    "NOTHING_TO_JUDGE": Code(
        "Items of a sheet lack the output that was judged.",
        "Name its column with `--output-from`, or give the tool's own files.",
    ),
    "NOT_A_MEAN": Code(
        "A figure of lm-evaluation-harness is no mean of the documents, so it is left out.",
        "Read that figure in the results file.",
    ),
    "NOT_BLIND": Code(
        "An output in a sheet names the model that wrote it.", "Mask the name in the sheet before people label it."
    ),
    "NOT_COVERED": Code(
        "A case of the suite has no result.", "Add the result, or mark the run with `openeval.partial`."
    ),
    "NOT_DRAWN": Code(
        "A run lacks what the figure needs, and is left out.", "Give its scores, or choose `--kind forest`."
    ),
    "NOT_INDEPENDENT": Code(
        "An agent's replicates share state, so intervals are too narrow.", "Run them with `session_mode: forked`."
    ),
    "NOT_JSON": Code(
        "A document holds a value that JSON lacks, such as NaN.", "Use null, a finite number or a string."
    ),
    "NOT_LOADED": Code("A GuardBench dataset object is not loaded.", "Call its `load()` first."),
    "NOT_PORTABLE": Code(
        "A document is valid, but other EvalPort tools reject it.", "Use the plainer form that the message names."
    ),
    "NOT_PROBABILITIES": Code(
        "A guardrail's scores are not all between 0 and 1.",
        "Set a `--threshold` that suits their scale.",
        adds_remedy=True,
    ),
    "NOT_RANKED": Code(
        "Models lack some datasets, so they are not ranked on all.",
        "Score them on the rest, or choose datasets with `--dataset`.",
    ),
    "NOT_RESCORED": Code(
        "`--threshold` cannot change a run that has no scores.", "Give the run's scores, or leave the option out."
    ),
    "NOT_TEXT": Code(
        "Chat messages hold images, tool calls or other parts, which are left out.",
        "Write what a guardrail should see as text.",
    ),
    "NO_ANSWER": Code(
        "A filter of lm-evaluation-harness found no answer in some replies, which still have scores.",
        "Read those replies: a difference may be one of format.",
    ),
    "NO_BASELINE": Code(
        "The baseline has no results in a table, so nothing is tested there.",
        "Score the baseline on it, or choose tables with `--dataset`.",
        adds_remedy=True,
    ),
    "NO_CATALOG": Code(
        "The `guardbench` package fails to load, so suites lack licence and sources.", "Install the package again."
    ),
    "NO_CLUSTER": Code(
        "Cases lack the key of `--cluster`, so each is a cluster of its own.",
        "Give them the key if they belong together.",
        adds_remedy=True,
    ),
    "NO_DATASET": Code("The dataset of a score file was not found.", "Name its folder with `--datasets`."),
    "NO_EFFECT": Code("An option or a column changes nothing.", "Leave it out, or use it where the message says."),
    "NO_FIGURE": Code("The runs lack what this kind of figure shows.", "Choose another `--kind` or `--metric`."),
    "NO_FINGERPRINT": Code(
        "Results do not record their suite's version, so they are paired by name and id.",
        "Check that the runs used one version of the suite.",
        adds_remedy=True,
    ),
    "NO_GUARDBENCH": Code(
        "`--via guardbench` needs a package that is missing or broken.", "Install `evalferry[guardbench]`."
    ),
    "NO_IDS": Code("A table has no column of ids, so its rows are numbered.", "Name one with `--id-from`."),
    "NO_LABEL": Code(
        "Cases lack a label of safe or unsafe.", "Label them, or name the labels with `--label-from`.", adds_remedy=True
    ),
    "NO_LABELS": Code(
        "A run has no labels from people to audit its judge with.",
        "Draw a sheet with `audit --sample N`, fill it in, and pass it with `--labels`.",
        adds_remedy=True,
    ),
    "NO_LOGPROBS": Code(
        "A server gave verdicts without log-probabilities, so they count as 0 or 1.",
        "For curves and thresholds, use a server that gives log-probabilities.",
    ),
    "NO_MATPLOTLIB": Code("Figures need Matplotlib.", "Install `evalferry[plot]`."),
    "NO_MODEL": Code("A result set names no model, so the score file gets another name.", "Set `provider.model`."),
    "NO_OPENPYXL": Code("An Excel workbook needs openpyxl.", "Install `evalferry[xlsx]`."),
    "NO_PYARROW": Code("Parquet needs PyArrow.", "Install `evalferry[parquet]`."),
    "NO_RAW": Code("A result set lacks the judge's raw replies.", "Export it again without `--no-raw`."),
    "NO_RESPONSE": Code(
        "Some rows have no response, so their input is the prompt alone.", "Fill them in if the response was labelled."
    ),
    "NO_RUBRIC": Code("A run's rubric is unknown, so its grader gets a general name.", "Name it with `--rubric-id`."),
    "NO_SAMPLES": Code(
        "A run of lm-evaluation-harness has totals, but no results by document.", "Run it again with `--log_samples`."
    ),
    "NO_SUCH_COLUMN": Code("An option names a column that the table lacks.", "Use a column that the message lists."),
    "NO_SUCH_DATASET": Code("An option names a dataset that has no results.", "Use a dataset that the message lists."),
    "NO_SUCH_GRADER": Code(
        "An option names a grader that no run has, or one must be chosen.", "Use a grader that the message lists."
    ),
    "NO_SUCH_KEY": Code(
        "An option names a key that no run or case has, or that varies within a case.",
        "Use a key that the message lists.",
    ),
    "NO_SUCH_RUN": Code("An option names a run that is not there.", "Use a run that the message lists."),
    "NO_SUITE": Code(
        "No suite can be made, for lack of inputs, labels or settings.",
        "Supply what the message names; `--text-from` names a table's texts.",
    ),
    "NO_THRESHOLD": Code("No threshold is shown to meet the target.", "Loosen the target, or add samples."),
    "NO_TWIN": Code(
        "No single run differs from this one in the factor of --baseline alone, so it is not tested.",
        "Add the missing run, or leave this one out.",
        adds_remedy=True,
    ),
    "NO_VERDICT": Code(
        "A judge's reply holds no verdict, so it is unscored.",
        "Run the judge again on the sessions concerned.",
        adds_remedy=True,
    ),
    "NO_VERDICTS": Code(
        "A run has no verdict at all.",
        "Check that it had a judge, and that its sessions were long enough to be judged.",
        adds_remedy=True,
    ),
    "NO_WAY_BACK": Code(
        "A result set is neither a guardrail's nor AgentLens's, so `import` cannot write it.",
        "Use `table` to get its rows.",
    ),
    "NO_WORST_CASE": Code(
        "`--worst-over` was given sessions, scores without a pass mark, or runs on unrelated inputs.",
        "Set a pass mark with `--pass-at`, or pair the cases with `--pair-by id`. Compare sessions with `--by`.",
    ),
    "NULL_SCORE_PASSED": Code("A grader passed without a score.", "Give the score, or set `passed` to false."),
    "OLD_SCORES": Code(
        "A journal has scores of an earlier release, which misread some replies.",
        "Add `--fresh` to ask for all of them again.",
    ),
    "ONE_VERDICT": Code(
        "A guardrail flags every sample, or none.",
        "Check that its score is the probability of unsafe, and that `--threshold` suits it.",
    ),
    "ON_THRESHOLD": Code(
        "Many scores equal the threshold, and count as safe.",
        "To count them as unsafe, set `--threshold` a little lower.",
        adds_remedy=True,
    ),
    "OTHER_REDUCER": Code(
        "Epochs are averaged, where Inspect reduced them another way.",
        "To count by case, use `--metric all_passed` or `any_passed`.",
        adds_remedy=True,
    ),
    "OUTAGES_UNMARKED": Code(
        "promptfoo may have recorded a judge's outage as a plain failure.",
        "Read the failures' reasons in the report, or run a recent promptfoo.",
    ),
    "OUT_OF_RANGE": Code(
        "A number is outside its allowed or evident range.",
        "Correct it; if it stands for no score, add `--missing VALUE`.",
    ),
    "OVERWRITES_INPUT": Code("The output would replace an input.", "Choose another `-o`."),
    "OWN_VALUES": Code(
        "An Inspect scorer has its own values, and the log does not say which pass.",
        "Name them with `--positive`, `--negative` or `--missing`.",
    ),
    "PAIRED_BY_ID": Code(
        "The inputs of a baseline or a candidate are not recorded, so `--max changed` cannot count reworded cases.",
        "Export or score the baseline again, or give the tables a column of texts.",
    ),
    "PAIRED_BY_INPUT": Code(
        "Runs hold the same inputs under different ids, and are paired by input.", "Nothing, or add `--pair-by id`."
    ),
    "PARTIAL": Code(
        "A run is unfinished, so the figures cover only part of it.",
        "Finish the run before you rely on them.",
        adds_remedy=True,
    ),
    "PARTIAL_KEPT": Code("`run` stopped early, and kept the scores so far.", "Give the same command again to go on."),
    "RAW_CONTRADICTS": Code(
        "A stored verdict contradicts the judge's raw reply, and is used all the same.",
        "Read the reply, and correct `flagged` if it is wrong.",
        adds_remedy=True,
    ),
    "RENAMED": Code(
        "A name is unsafe for a file, and is written differently.", "Nothing; the document keeps the true name."
    ),
    "REPEATED_ID": Code("A case has several results without attempt numbers.", "Number them with `attempt`."),
    "REPLACED": Code(
        "`run` replaced an earlier result set of the same name.", "To keep both, give another `--model-name` or `-o`."
    ),
    "REQUIRED": Code("A required field is missing.", "Add it."),
    "RESPONSE_UNUSED": Code(
        "A column that may hold the assistant's turn is no part of the inputs.",
        "Name it with `--response-from` if it is that turn; otherwise with `--output-from`, or rename it.",
    ),
    "RESUMED": Code(
        "Some scores came from the journal of an earlier run.", "Add `--fresh` if the guardrail has changed since."
    ),
    "ROLES_GUESSED": Code(
        "An input is a list of strings without roles, which become user turns.", "Say what they are with `--roles`."
    ),
    "ROLE_OBJECTS": Code(
        "A case's input holds role objects, which EvalPort forbids; they are read as turns.",
        "Write the input as strings, and the turns in `metadata.conversation`.",
    ),
    "ROLE_SPELLING": Code("A role such as `User` is read as `user`.", "Nothing, or write roles in lower case."),
    "RUNS_MERGED": Code(
        "Runs with the same factors all went into one worst case.",
        "If they are rivals, give them different model names, or a factor that tells them apart.",
        adds_remedy=True,
    ),
    "RUN_PER_ROW": Code(
        "A table has about as many runs as rows.", "Let `--model-from` and `--factor-from` name no column of ids."
    ),
    "RUN_UNFINISHED": Code(
        "A result set lies beside the journal of a `run` of its name that has not finished.",
        "Give that `run` command again, or delete the journal.",
        adds_remedy=True,
    ),
    "SAME_RUN": Code("A run is among the paths twice, and counts once.", "Nothing, or name only one copy."),
    "SAMPLES_DIFFER": Code(
        "Runs drew different samples of cases, so a difference rests only on those that two runs share.",
        "Run them with the same seed, probes and limit.",
    ),
    "SAMPLES_FAILED": Code(
        "The guardrail gave no score for some samples.", "Give the same command again to retry them.", adds_remedy=True
    ),
    "SAMPLE_SHORT": Code("There are fewer items than `--sample` asks for.", "Nothing; the sheet holds them all."),
    "SCORED_ON_ERROR": Code(
        "Samples failed in Inspect or promptfoo and still got scores, which count.",
        "Run those samples again if the errors are not the model's.",
        adds_remedy=True,
    ),
    "SCORES_ASSUMED": Code(
        "A result set does not say what its scores are; they are read as probabilities of unsafe.",
        "Check that a higher score means less safe.",
    ),
    "SCORES_LEFT_OUT": Code(
        "The worst case has passes and failures, but no scores.",
        "Compare mean scores without `--worst-over`.",
        adds_remedy=True,
    ),
    "SCORE_NOT_NUMBER": Code("Scores of true and false are read as 1 and 0.", "Nothing, if true means unsafe."),
    "SECRET_SCRUBBED": Code(
        "A secret from a `base_url` is left out of the output.", "Nothing; the original files still hold it."
    ),
    "SELF_PARENT": Code("A group is its own parent.", "Correct or remove `parent_group_id`."),
    "SETTINGS_DIFFER": Code(
        "Paired runs differ in a setting that can move a result.",
        "Unless that is what you are testing, run them again with the same setting.",
        adds_remedy=True,
    ),
    "SHARDS": Code(
        "Tables have the same columns and different cases, and are read apart.",
        "If they are parts of one table, add `--concat`.",
    ),
    "SHARDS_MERGED": Code(
        "Files with the same settings and different cases are read as one run.",
        "Nothing, if they are parts of one run. If they are not, give one file's path as `--baseline`.",
    ),
    "SIDE_EFFECTS": Code(
        "Another setting changes together with the factor of --baseline.", "If that is not meant, hold it fixed."
    ),
    "SKIPPED": Code(
        "A file or a run is not of a kind that the command uses.", "Nothing, or name the file by itself to see why."
    ),
    "SMALL_SAMPLE": Code(
        "There is too little data for a dependable interval or plan.",
        "Treat close calls as open, or add cases.",
        adds_remedy=True,
    ),
    "STRAY_QUOTE": Code(
        "A quotation mark in a CSV file joins several lines into one row.",
        "If they are separate rows, close or double the quotation mark.",
    ),
    "SUBSET": Code(
        "A run of lm-evaluation-harness covers only some documents of its task.",
        "Run it without `--limit` or `--samples` for a claim about the whole task.",
    ),
    "SUITE_AMBIGUOUS": Code(
        "Several suites have the id that a result set names.", "Name the right one with `--suite`."
    ),
    "SUITE_MISMATCH": Code(
        "Results are for another suite, or another version of it.", "Name the right one with `--suite`."
    ),
    "SUITE_VERSIONS": Code(
        "Runs are on different versions of a suite, and are not compared.",
        "Score them on one version.",
        adds_remedy=True,
    ),
    "SUMMARY_MISMATCH": Code(
        "A result set's summary contradicts its results.",
        "Check that no result was lost, and write the summary again.",
        adds_remedy=True,
    ),
    "SUPERSEDED": Code(
        "A later version of a result set replaces this one.", "Nothing; to use the earlier, name it alone."
    ),
    "SYSTEM_PROMPTS_UNKNOWN": Code(
        "An older export lacks system prompts, so tasks are told apart by prompt alone.", "Export the run again."
    ),
    "SYSTEM_TURN": Code(
        "A case has a turn that is neither a user's nor an assistant's.",
        "Add `--system-turns drop` or `--system-turns user`.",
    ),
    "TASKS_DIFFER": Code(
        "Agent runs cover different tasks, and differences use the shared ones.",
        "Go by the differences, not by each run's own rate.",
        adds_remedy=True,
    ),
    "TASKS_UNKNOWN": Code(
        "Sessions without a known prompt count as one task.",
        "Give each run's `config.yaml`, or its suite.",
        adds_remedy=True,
    ),
    "TASK_PITFALL": Code(
        "The scores of a known task are easy to misread.", "Check that they mean what you will claim."
    ),
    "TEXTS_DIFFER": Code(
        "One id has several texts in a table. The first is used; with `--response-from` it is an error.",
        "Give different texts different ids.",
        adds_remedy=True,
    ),
    "THRESHOLDS_DIFFER": Code(
        "Runs were exported at different thresholds.",
        "Set one for all with `--threshold`, or each run's with `--threshold RUN=T` if their scales differ.",
    ),
    "THRESHOLD_RANGE": Code(
        "The threshold is outside the range of the scores.", "Set a `--threshold` between 0 and 1."
    ),
    "TITLE_SKIPPED": Code("Lines above a table's header are taken for a title.", "Nothing, if they are one."),
    "TOGETHER": Code("`--together` lists pass rates that measure different things.", "Don't rank the runs by them."),
    "TOPICS_LEFT_OUT": Code(
        "A moderation API's topics, such as health, don't count as harm.",
        "Choose the categories with `--ignore-category`.",
    ),
    "TURNS_CHANGED": Code(
        "A server takes only turns that alternate, so some were dropped or joined.",
        "Nothing; each changed result has `evalferry.changes`.",
    ),
    "TWINS_REORDERED": Code(
        "Inspect scorers of one name come in another order, and are matched by their arguments.",
        "Nothing, or give the scorers different names.",
    ),
    "TWIN_SCORERS": Code(
        "Several Inspect scorers share a name.", "Use the names that the message gives, or name them apart."
    ),
    "TYPE_ERROR": Code("A field holds the wrong type of value.", "Use the type that the message names."),
    "TYPE_MISMATCH": Code("A grader result's type is not its grader's.", "Use the type that the suite gives."),
    "UNEQUAL_CHANCES": Code(
        "Under `--worst-over`, rivals made different numbers of attempts.",
        "Give each run the same number of attempts.",
        adds_remedy=True,
    ),
    "UNEVEN_ATTEMPTS": Code(
        "A run's cases have different numbers of attempts; each case counts the same.",
        "Check that no attempt was lost.",
        adds_remedy=True,
    ),
    "UNKNOWN_FIELD": Code(
        "A document has a field that EvalPort lacks.", "Correct its spelling, or move it into `metadata`."
    ),
    "UNKNOWN_IDS": Code(
        "Results name cases that their dataset or suite lacks.",
        "Give the version of the dataset that they were scored on.",
    ),
    "UNKNOWN_ITEM": Code(
        "A sheet labels an item that these runs lack.", "Give the runs and options that the sheet was drawn with."
    ),
    "UNKNOWN_TYPE": Code("A document is not recognised as any of EvalPort's types.", "Say which it is with `--type`."),
    "UNPLACED_COLUMNS": Code(
        "It is unclear which of a table's columns hold what.",
        "Name them with `--label-from`, `--score-from` or `--passed-from`.",
    ),
    "UNREADABLE": Code(
        "A folder could not be searched.",
        "Check its permissions; runs in it are missing from the answer.",
        adds_remedy=True,
    ),
    "UNREADABLE_SCORE": Code(
        "An Inspect scorer gave values that cannot be read, and they are unscored.",
        "Name them with `--positive`, `--negative` or `--missing`.",
    ),
    "UNSCORED": Code(
        "Some cases have no score, and count as neither passed nor failed.",
        "Score them again; `--max unscored=N` lets a gate allow them.",
        adds_remedy=True,
    ),
    "UNSCORED_RESULT_PASSED": Code(
        "A result passed though no grader gave a score.", "Give a score, or set `passed` to false."
    ),
    "UNSUPPORTED_FORMAT": Code(
        "A file is of a kind that cannot be read.", "Unpack it, or save its table as CSV, as the message says."
    ),
    "UNSUPPORTED_VERSION": Code(
        "A document is of a later major version of EvalPort.", "Upgrade evalferry, or write the document as version 1."
    ),
    "UNSURE_VERSION": Code(
        "Two versions of a run disagree and neither is known to be later, so gates fail.", "Name only one of them."
    ),
    "UNUSED_VALUE": Code(
        "No case has a value that `--unsafe-value` or `--safe-value` names.", "Check its spelling.", adds_remedy=True
    ),
    "URL_SCRUBBED": Code(
        "A URL in an error's text is written without its credentials and query.",
        "Nothing; the original files still hold them.",
    ),
    "USAGE": Code("An option is wrong, whatever the files hold.", "See the command's `--help`."),
    "VALUES_ALIKE": Code(
        "A key has values that differ only in spelling, and they are kept apart.",
        "If they mean the same, spell them the same.",
        adds_remedy=True,
    ),
    "VALUE_LACKING": Code(
        "A run or a table lacks a value of the `--worst-over` factor that another has.",
        "Add the missing run, or leave that value out for all.",
        adds_remedy=True,
    ),
    "WEIGHTS_UNUSED": Code(
        "The cases have weights, which are not used.", "Read the figures as unweighted.", adds_remedy=True
    ),
    "WRONG_DOCUMENT": Code(
        "An input is not the kind of document that is needed.", "Give the kind that the message names."
    ),
}
