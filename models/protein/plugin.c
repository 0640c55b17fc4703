#include "encoder.h"
#include "tokens/tasks.h"

static const rt_task embed = {EMBED_TASK, .benchmark_model = "random:esm2-150m"};
static const rt_task predict = {PREDICT_TASK, .benchmark_model = "random:esm2-35m"};

static const char *const files[] = {KIT_VOCABULARY_FILES, "*-contact-regression.pt",
                                    "data/weights/", NULL};

/* Only a fine-tuned model can predict, and a T5 encoder has no head to score with. */
#define MASKED(...) RT_KNOWN_MODEL(__VA_ARGS__, .tasks = "embed|score|logits|train")
#define T5(...) RT_KNOWN_MODEL(__VA_ARGS__, .tasks = "embed|train")

static const rt_known_model *const models[] = {
    MASKED("ESM-2", "facebook/esm2_t6_8M_UR50D", 8e6, "MIT",
           .example = "rt embed --model facebook/esm2_t6_8M_UR50D proteins.fasta -o means.h5"),
    MASKED("ESM-2", "facebook/esm2_t12_35M_UR50D", 35e6, "MIT"),
    MASKED("ESM-2", "facebook/esm2_t30_150M_UR50D", 150e6, "MIT"),
    MASKED("ESM-2", "facebook/esm2_t33_650M_UR50D", 650e6, "MIT",
           .example =
               "rt score --model facebook/esm2_t33_650M_UR50D --sequence wt.fasta -o mutants.csv"),
    MASKED("ESM-2", "facebook/esm2_t36_3B_UR50D", 3e9, "MIT"),
    MASKED("ESM-2", "facebook/esm2_t48_15B_UR50D", 15e9, "MIT"),
    MASKED("ESM-C", "biohub/ESMC-300M", 300e6, "MIT (unconfirmed)"),
    MASKED("ESM-C", "biohub/ESMC-600M", 600e6, "MIT (unconfirmed)"),
    MASKED("ESM-1b", "facebook/esm1b_t33_650M_UR50S", 650e6, "MIT"),
    MASKED("ESM-1v", "facebook/esm1v_t33_650M_UR90S_1", 650e6, "MIT"),
    MASKED("SaProt", "westlake-repl/SaProt_35M_AF2", 35e6, "MIT"),
    MASKED("SaProt", "westlake-repl/SaProt_650M_AF2", 650e6, "MIT"),
    MASKED("AMPLIFY", "chandar-lab/AMPLIFY_120M", 120e6, "MIT (unconfirmed)"),
    MASKED("AMPLIFY", "chandar-lab/AMPLIFY_350M", 350e6, "MIT (unconfirmed)"),
    MASKED("ProtBert", "Rostlab/prot_bert", 420e6, "AFL-3.0 (unconfirmed)"),
    T5("ProtT5", "Rostlab/prot_t5_xl_half_uniref50-enc", 1.2e9, "AFL-3.0"),
    RT_KNOWN_MODEL("ProstT5", "Rostlab/ProstT5_fp16", 1.2e9, "MIT", .tasks = "embed|predict|train"),
    T5("Ankh", "ElnaggarLab/ankh-base", 450e6, "CC-BY-NC-SA"),
    MASKED("Nucleotide Transformer", "InstaDeepAI/nucleotide-transformer-500m-1000g", 500e6,
           "CC-BY-NC-SA"),
    MASKED("Nucleotide Transformer", "InstaDeepAI/nucleotide-transformer-v2-100m-multi-species",
           100e6, "CC-BY-NC-SA"),
    MASKED("DNABERT-2", "zhihan1996/DNABERT-2-117M", 117e6, "Apache-2.0 (unconfirmed)"),
    MASKED("RNA-FM", "cuhkaih/rnafm", 100e6, "MIT (unconfirmed)"),
    MASKED("RiNALMo", "multimolecule/rinalmo-giga", 650e6, "AGPL-3.0; the original is CC-BY"),
    NULL,
};

KIT_FAMILY_WITH_MODELS("protein", "ESM, T5 and BERT encoders of proteins, DNA and RNA",
                       &protein_model, files, models, &embed, &kit_score_masked, &kit_logits,
                       &predict, &kit_train)
